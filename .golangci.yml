version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  exclusions:
    presets:
      - std-error-handling
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down the layers of docs/architecture.md, never up.
    depguard:
      rules:
        agent-runs-only-in-guests:
          files: ["**/internal/**", "**/cmd/hob/**", "!**/internal/agent/**"]
          deny:
            - pkg: github.com/hob/hob/internal/agent
        doctor:
          files: ["**/internal/doctor/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
        server:
          files: ["**/internal/server/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
        door:
          files: ["**/internal/door/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
        ingress:
          files: ["**/internal/ingress/**", "**/internal/certs/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
        schedule:
          files: ["**/internal/schedule/**", "**/internal/webhook/**", "**/internal/grants/**", "**/internal/build/**", "**/internal/images/**", "**/internal/bucket/**", "**/internal/sshkey/**",
            "**/internal/sandbox/**", "**/internal/team/**", "**/internal/template/**", "**/internal/interpreter/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
        sprite:
          files: ["**/internal/sprite/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/schedule
            - pkg: github.com/hob/hob/internal/grants
            - pkg: github.com/hob/hob/internal/build
            - pkg: github.com/hob/hob/internal/images
            - pkg: github.com/hob/hob/internal/sandbox
            - pkg: github.com/hob/hob/internal/template
        pool:
          files: ["**/internal/pool/**", "**/internal/image/**", "**/internal/gc/**", "**/internal/archive/**", "**/internal/capacity/**", "**/internal/kit/**", "**/internal/oci/**"]
          allow:
            - github.com/hob/hob/internal/certs/certstest
          list-mode: lax
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
        egress:
          files: ["**/internal/egress/**", "**/internal/egresslog/**", "**/internal/broker/**", "**/internal/connector/**", "**/internal/approval/**", "**/internal/webhook/post/**", "**/internal/auth/**", "**/internal/vault/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
            - pkg: github.com/hob/hob/internal/pool
            - pkg: github.com/hob/hob/internal/image
        vm:
          files: ["**/internal/vm/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
            - pkg: github.com/hob/hob/internal/pool
            - pkg: github.com/hob/hob/internal/image
            - pkg: github.com/hob/hob/internal/egress
            - pkg: github.com/hob/hob/internal/broker
            - pkg: github.com/hob/hob/internal/vault
            - pkg: github.com/hob/hob/internal/connector
            - pkg: github.com/hob/hob/internal/approval
            - pkg: github.com/hob/hob/internal/auth
        agent:
          files: ["**/internal/agent/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
            - pkg: github.com/hob/hob/internal/pool
            - pkg: github.com/hob/hob/internal/image
            - pkg: github.com/hob/hob/internal/egress
            - pkg: github.com/hob/hob/internal/broker
            - pkg: github.com/hob/hob/internal/vault
            - pkg: github.com/hob/hob/internal/connector
            - pkg: github.com/hob/hob/internal/approval
            - pkg: github.com/hob/hob/internal/auth
            - pkg: github.com/hob/hob/internal/vm
        guest:
          files: ["**/internal/guest/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
            - pkg: github.com/hob/hob/internal/pool
            - pkg: github.com/hob/hob/internal/image
            - pkg: github.com/hob/hob/internal/egress
            - pkg: github.com/hob/hob/internal/broker
            - pkg: github.com/hob/hob/internal/vault
            - pkg: github.com/hob/hob/internal/connector
            - pkg: github.com/hob/hob/internal/approval
            - pkg: github.com/hob/hob/internal/auth
            - pkg: github.com/hob/hob/internal/vm
        catalog:
          files: ["**/internal/catalog/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
            - pkg: github.com/hob/hob/internal/pool
            - pkg: github.com/hob/hob/internal/image
            - pkg: github.com/hob/hob/internal/egress
            - pkg: github.com/hob/hob/internal/broker
            - pkg: github.com/hob/hob/internal/vault
            - pkg: github.com/hob/hob/internal/connector
            - pkg: github.com/hob/hob/internal/approval
            - pkg: github.com/hob/hob/internal/auth
            - pkg: github.com/hob/hob/internal/vm
            - pkg: github.com/hob/hob/internal/guest
        disk:
          files: ["**/internal/disk/**", "**/internal/memory/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
            - pkg: github.com/hob/hob/internal/pool
            - pkg: github.com/hob/hob/internal/image
            - pkg: github.com/hob/hob/internal/egress
            - pkg: github.com/hob/hob/internal/broker
            - pkg: github.com/hob/hob/internal/vault
            - pkg: github.com/hob/hob/internal/connector
            - pkg: github.com/hob/hob/internal/approval
            - pkg: github.com/hob/hob/internal/auth
            - pkg: github.com/hob/hob/internal/vm
            - pkg: github.com/hob/hob/internal/guest
            - pkg: github.com/hob/hob/internal/catalog
        cluster:
          files: ["**/internal/cluster/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/hob/hob/internal/policy
            - github.com/hob/hob/internal/seal
            - github.com/hob/hob/internal/typed
            - github.com/libp2p/go-yamux
            - go.etcd.io/etcd
            - go.uber.org/zap
            - golang.org/x/sync
            - google.golang.org/grpc
        route:
          files: ["**/internal/cluster/route/**", "!$test"]
          allow:
            - $gostd
            - github.com/hob/hob/internal/catalog
            - github.com/hob/hob/internal/guest
            - github.com/hob/hob/internal/reqlog
            - github.com/hob/hob/internal/sprite
            - github.com/hob/hob/internal/vm
            - github.com/fxamacker/cbor
            - github.com/hashicorp/golang-lru
            - golang.org/x/sync
        moves:
          files: ["**/internal/cluster/moves/**", "!$test"]
          allow:
            - $gostd
            - github.com/hob/hob/internal/catalog
            - github.com/hob/hob/internal/cluster
            - github.com/hob/hob/internal/sprite
            - github.com/google/renameio
            - golang.org/x/sync
        cluster-rigs:
          files: ["**/internal/cluster/*test/**", "!$test"]
          allow:
            - $gostd
            - github.com/hob/hob/internal/checkout
            - github.com/hob/hob/internal/tether
            - github.com/hob/hob/internal/cluster
            - github.com/hob/hob/internal/seal
            - go.etcd.io/etcd
            - go.uber.org/zap
            - google.golang.org/grpc
        only-fronts-know-the-fleet:
          files: ["**/internal/**", "!**/internal/cluster/**", "!**/internal/server/**", "!**/internal/door/**", "!**/internal/ingress/**", "!$test"]
          deny:
            - pkg: github.com/hob/hob/internal/cluster
        store:
          files: ["**/internal/store/**", "**/internal/seal/**", "**/internal/policy/**", "**/internal/sparse/**", "**/internal/oidc/**", "**/internal/copyset/**", "**/internal/vitals/**", "**/internal/typed/**"]
          deny:
            - pkg: github.com/hob/hob/internal/cli
            - pkg: github.com/hob/hob/internal/doctor
            - pkg: github.com/hob/hob/internal/server
            - pkg: github.com/hob/hob/internal/door
            - pkg: github.com/hob/hob/internal/ingress
            - pkg: github.com/hob/hob/internal/certs
            - pkg: github.com/hob/hob/internal/sprite
            - pkg: github.com/hob/hob/internal/pool
            - pkg: github.com/hob/hob/internal/image
            - pkg: github.com/hob/hob/internal/egress
            - pkg: github.com/hob/hob/internal/broker
            - pkg: github.com/hob/hob/internal/vault
            - pkg: github.com/hob/hob/internal/connector
            - pkg: github.com/hob/hob/internal/approval
            - pkg: github.com/hob/hob/internal/auth
            - pkg: github.com/hob/hob/internal/vm
            - pkg: github.com/hob/hob/internal/guest
            - pkg: github.com/hob/hob/internal/catalog
            - pkg: github.com/hob/hob/internal/disk
        reqlog:
          files: ["**/internal/reqlog/**"]
          deny:
            - pkg: github.com/hob/hob/internal
        only-the-server-knows-the-metrics:
          files: ["**/internal/**", "!**/internal/server/**", "!**/internal/metrics/**"]
          deny:
            - pkg: github.com/hob/hob/internal/metrics
            - pkg: github.com/prometheus
        client:
          files: ["**/client/**"]
          deny:
            - pkg: github.com/hob/hob/internal

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
