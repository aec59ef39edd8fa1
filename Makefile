# Each target installs what it needs and says so. Start with `make run` or `make test`.
.PHONY: build dist run test test-full test-kvm lint bench
.NOTPARALLEL:

build:
	@go list -m >/dev/null || { echo 'hob needs Go 1.26; get it from https://go.dev/dl' >&2; exit 1; }
	@scripts/web
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o bin/ ./cmd/hob ./cmd/hob-agent

dist: build
	@scripts/dist

run:
	@scripts/setup-host run
	@$(MAKE) --no-print-directory build
	bin/hob image build base --if-missing
	@scripts/hello

test:
	@scripts/setup-host test
	@scripts/setup-tools conda js python registry promtool
	@$(MAKE) --no-print-directory build
	bin/hob image build base --if-missing
	bin/hob image build code-interpreter --if-missing
	@scripts/test

test-full: test
	@scripts/test full

test-kvm:
	@command -v firecracker >/dev/null || { echo 'test-kvm needs firecracker on PATH; docs/firecracker.md says how to get it' >&2; exit 1; }
	@scripts/setup-host run
	@$(MAKE) --no-print-directory build
	bin/hob image build base --if-missing
	@scripts/test kvm $(VMM)

lint:
	@scripts/setup-tools conda js
	@scripts/web
	@scripts/lint

bench:
	@scripts/setup-host bench
	@$(MAKE) --no-print-directory build
	bin/hob image build base --if-missing
	@scripts/bench $(BENCH)
