# Example Prometheus rules for hob. docs/monitoring.md says what to do about each. They expect the job to be called hob.
groups:
  - name: hob
    rules:
      - alert: HobDown
        expr: up{job="hob"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer, or refuses the scraper's token"}
      - alert: HobSyncLag
        expr: hob_sync_lag_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has the only copy of some writes"}
      - alert: HobDisksStranded
        expr: hob_disks_stranded > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has the only copy of some writes, and is not uploading them"}
      - alert: HobSpritesStalled
        expr: hob_sprites_stalled > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Sprites on {{ $labels.instance }} wait for their disks"}
      - alert: HobStoreErrors
        expr: |
          sum without (operation, outcome) (rate(hob_store_requests_total{outcome="error"}[5m]))
            / sum without (operation, outcome) (rate(hob_store_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 5% of the calls of {{ $labels.instance }} on the store fail"}
      - alert: HobDataFolderFull
        expr: hob_data_free_bytes < 2 * 1024 ^ 3
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The data folder of {{ $labels.instance }} has under 2 GiB free"}
      - alert: HobStartsFail
        expr: increase(hob_sprite_starts_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Sprites have failed to start on {{ $labels.instance }}"}
      - alert: HobFull
        expr: rate(hob_sprite_starts_total{outcome="refused"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps refusing starts for want of room"}
      - alert: HobSpritesCrash
        expr: increase(hob_sprite_events_total{event=~"crashed|taken_over"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Sprites on {{ $labels.instance }} have lost their processes"}
      - alert: HobRequestsFail
        expr: |
          sum without (door, route, status) (rate(hob_http_requests_total{door=~"api|e2b|mcp", status=~"5..", status!="501"}[5m]))
            / sum without (door, route, status) (rate(hob_http_requests_total{door=~"api|e2b|mcp", route!~".*/(healthz|metrics)"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the requests to {{ $labels.instance }} fail"}
      - alert: HobCollectionFails
        # The window is a little over gc-interval.
        expr: increase(hob_collections_total{outcome="failed"}[7h]) > 0 unless ignoring (outcome) increase(hob_collections_total{outcome="ok"}[7h]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot collect the store, which only grows"}
      - alert: HobNodeLost
        expr: max without (instance) (hob_fleet_nodes{state=~"no_lease|unreachable|refused"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A node of the fleet is {{ $labels.state }}"}
      - alert: HobEtcdAway
        expr: hob_fleet_etcd_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot reach etcd"}
