# Installs what comes from PyPI and npm. Root runs no Python from here on, since that would load the new packages' .pth files.
set -euo pipefail
host=/tmp/in/host stage=/tmp/in/stage own=/opt/code-interpreter packages=/usr/local/lib/python3.13/dist-packages

# extend.sh's own way to run downloaded code.
source <(sed -n '/^unprivileged() {/,/^}/p; /^lend() /p; /^reclaim() {/,/^}/p' /tmp/in/extend.sh)

index=$(cat $host/pypi-index)
from_pypi() {
	unprivileged 30m /tmp/home /tmp/home/uv/bin/uv pip install --quiet --no-cache --no-config --python /usr/bin/python3 \
		--only-binary :all: --default-index "$index" --target "$@"
}

echo "hob-step: Installing the Python packages from $index"
lend $stage $stage/node
unprivileged 10m /tmp/home python3 -m pip install --quiet --no-cache-dir --only-binary :all: --cert $host/ca.pem --index-url "$index" --target /tmp/home/uv uv
from_pypi $stage/packages --requirements "$PWD/requirements.txt"
# The server has its own copies, so that no upgrade by a sandbox's code breaks it.
from_pypi $stage/lib 'aiohttp<4' 'jupyter_client<9'

echo "hob-step: Installing the JavaScript kernel's packages from $(cat $host/npm-registry)"
unprivileged 10m /tmp/home npm install --prefix $stage/node --registry "$(cat $host/npm-registry)" \
	--ignore-scripts --no-audit --no-fund acorn@8 sucrase@3 zeromq@6

mkdir -p $packages
rmdir $packages
mv -T $stage/packages $packages
mv -T $stage/lib $own/lib
mv -T $stage/node/node_modules $own/javascript/node_modules
rm -f $own/javascript/node_modules/.package-lock.json # which names the registry, whose URL may have a token

# Under emulation, compiling these at the first import would take minutes.
echo 'hob-step: Compiling the Python packages, and listing the fonts'
chown -hR sprite:sprite $own
unprivileged 30m /tmp/home sh -c "python3 -m compileall -qq -j 0 -x '/tests?/' $packages $own || true" # some hold templates named .py
unprivileged 10m /tmp/home env MPLCONFIGDIR=$stage/matplotlib python3 -c 'import matplotlib.pyplot, e2b_charts, ipykernel, bash_kernel'
reclaim $stage
reclaim $packages
reclaim $own
install -d /root/.cache
mv -T $stage/matplotlib /root/.cache/matplotlib

for command in ipython jupyter pytest spacy; do
	mv $packages/bin/$command /usr/local/bin/
done
rm -rf $stage ${packages:?}/bin
