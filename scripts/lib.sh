# Sourced by the other scripts, which then run at the top of the checkout.
set -euo pipefail
cd -P "$(dirname "$0")/.."

say() { printf '==> %s\n' "$*" >&2; }
die() { printf '%s\n' "$*" >&2; exit 1; }
show() { say "$*"; "$@"; }

# compile_as_build gives Go the flags of `make build`, so that each package is compiled once for all steps.
compile_as_build() {
	GOFLAGS="$(go env GOFLAGS) -trimpath"
	export GOFLAGS CGO_ENABLED=0
}

use_tools() { export PATH="$PWD/.tools/conda/bin:$PWD/.tools/venv/bin:$PATH"; }

# refresh FOLDER DESCRIPTION INSTALLER runs the installer unless FOLDER was made from DESCRIPTION.
# The stamp is written last, so an interrupted install is done over.
refresh() {
	[ "$(cat "$1/.installed" 2>/dev/null)" != "$PWD $2" ] || return 0
	rm -rf "$1"
	"$3"
	echo "$PWD $2" >"$1/.installed"
}

# as_root COMMAND runs a shell command line as root, or says what to ask an admin for.
as_root() {
	if [ "$(id -u)" = 0 ]; then
		sh -c "$1"
	elif command -v sudo >/dev/null && sudo true; then
		sudo sh -c "$1"
	else
		die "That needs root, and sudo is not available to you. Ask an admin to run this, then try again:"$'\n'"$1"
	fi
}

# need 'PACKAGE: why'... installs those of the packages that are missing.
need() {
	local want missing=()
	command -v dpkg-query >/dev/null || die "hob's set-up knows only Debian and Ubuntu, and this system has no dpkg."
	for want; do
		if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${want%%:*}" 2>/dev/null) != installed* ]]; then
			[ ${#missing[@]} -gt 0 ] || say "Installing missing packages"
			echo "    $want" >&2
			missing+=("${want%%:*}")
		fi
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	# A broken third-party source fails the update, but need not stop the install.
	as_root "apt-get -q update; DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=300 install --no-install-recommends ${missing[*]}"
}
