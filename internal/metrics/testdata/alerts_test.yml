# For `promtool test rules`: each alert fires for the node "ill", and none for "well".
rule_files: [../../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="hob",instance="ill"}', values: 0x20}
      - {series: 'up{job="hob",instance="well"}', values: 1x20}
      - {series: 'hob_sync_lag_seconds{instance="ill"}', values: 0+60x20}
      - {series: 'hob_sync_lag_seconds{instance="well"}', values: 5x20}
      - {series: 'hob_disks_stranded{instance="ill"}', values: 1x20}
      - {series: 'hob_disks_stranded{instance="well"}', values: 0x18 1x1}
      - {series: 'hob_sprites_stalled{instance="ill"}', values: 1x20}
      - {series: 'hob_sprites_stalled{instance="well"}', values: 0x20}
      - {series: 'hob_store_requests_total{instance="ill",operation="put",outcome="error"}', values: 0+10x20}
      - {series: 'hob_store_requests_total{instance="ill",operation="get",outcome="ok"}', values: 0+100x20}
      - {series: 'hob_store_requests_total{instance="well",operation="put",outcome="error"}', values: 0+1x20}
      - {series: 'hob_store_requests_total{instance="well",operation="get",outcome="not_found"}', values: 0+100x20}
      - {series: 'hob_data_free_bytes{instance="ill"}', values: 1000000000x20}
      - {series: 'hob_data_free_bytes{instance="well"}', values: 3000000000x20}
      - {series: 'hob_sprite_starts_total{instance="ill",from="cold",outcome="failed"}', values: 0x15 1x4}
      - {series: 'hob_sprite_starts_total{instance="ill",from="new",outcome="refused"}', values: 0+1x20}
      - {series: 'hob_sprite_starts_total{instance="well",from="new",outcome="refused"}', values: 0x17 1x2}
      - {series: 'hob_sprite_events_total{instance="ill",event="crashed"}', values: 0x15 1x4}
      - {series: 'hob_sprite_events_total{instance="well",event="rebooted"}', values: 0+1x20}
      - {series: 'hob_http_requests_total{instance="ill",door="api",status="503"}', values: 0+10x20}
      - {series: 'hob_http_requests_total{instance="well",door="api",status="404"}', values: 0+10x20}
      - {series: 'hob_http_requests_total{instance="ill",door="api",route="/healthz",status="200"}', values: 0+1000x20}
      - {series: 'hob_http_requests_total{instance="well",door="e2b",status="501"}', values: 0+10x20}
      - {series: 'hob_http_requests_total{instance="well",door="url",status="5xx"}', values: 0+10x20}
      - {series: 'hob_collections_total{instance="ill",outcome="failed"}', values: 0x10 1x9}
      - {series: 'hob_collections_total{instance="well",outcome="ok"}', values: 0x15 1x4}
      - {series: 'hob_collections_total{instance="well",outcome="failed"}', values: 0x10 1x9}
      - {series: 'hob_fleet_nodes{instance="well",state="unreachable"}', values: 1x20}
      - {series: 'hob_fleet_nodes{instance="well",state="draining"}', values: 1x20}
      - {series: 'hob_fleet_etcd_up{instance="ill"}', values: 0x20}
      - {series: 'hob_fleet_etcd_up{instance="well"}', values: 1x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="HobDown",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobSyncLag",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobDisksStranded",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobSpritesStalled",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobStoreErrors",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobDataFolderFull",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobStartsFail",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobFull",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobSpritesCrash",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobRequestsFail",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobCollectionFails",instance="ill"}'}
          - {value: 1, labels: '{alertname="HobNodeLost"}'}
          - {value: 1, labels: '{alertname="HobEtcdAway",instance="ill"}'}
