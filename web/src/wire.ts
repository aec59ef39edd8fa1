// What the dashboard reads of the API's replies. Package client has the whole types.

export type Status = 'running' | 'warm' | 'cold';

export interface Sprite {
  id: string;
  name: string;
  status: Status;
  url: string;
  url_settings: { auth?: string };
  labels: string[] | null;
  owner?: { id: string; email?: string };
  created_at: string;
  last_running_at?: string;
  deletes_at?: string;
  host: string;
  image: string;
  disk: { used_bytes: number; unsynced_bytes: number };
  awake_because: string[] | null;
  problem?: string;
  protected: boolean;
  config: { cpus: number; ram_mb: number; storage_gb: number };
}

export interface Counts { running: number; warm: number; cold: number }
export interface SpritePage { sprites: Sprite[]; next_continuation_token: string | null; stale?: boolean; org: Counts }
export interface SpriteEvent { type?: 'heartbeat' | 'error'; name: string; status: Status | 'destroyed'; error?: string; org: Counts }

export interface Sample { time: string; cores: number; memory_bytes: number; unsynced_bytes: number; unsynced_seconds: number }
export interface Stats { interval_seconds: number; samples: Sample[] }

export interface Session { id: string; command: string; created: string; tty: boolean; ended?: string; lost?: boolean }
export interface FileEntry { name: string; path: string; type: string; size: number; mode: string; modTime: string; isDir: boolean; target?: string }

export interface Service {
  name: string;
  cmd: string;
  args: string[] | null;
  http_port?: number;
  state: { status: string; started_at?: string; restart_count: number; error?: string };
}

export interface Checkpoint { id: string; create_time: string; comment?: string; source_id?: string; kind: string; memory?: boolean; inside?: boolean; active: boolean }
export interface Difference {
  change: 'added' | 'changed' | 'removed';
  path: string;
  path_bytes?: string;
  new?: { type: string };
  what?: string[];
  patch?: string;
  no_patch?: string;
}

/** A line of the streams that checkpoints, services and logs answer with. */
export interface Progress { type: string; data?: string; error?: string; warning?: string; exit_code?: number; checkpoint?: Checkpoint }

export interface Rule { include?: string; domain?: string; cidr?: string; action?: 'allow' | 'deny'; ports?: number[] }
export interface NetworkPolicy { rules: Rule[] | null; block_all?: boolean; report_only?: boolean }
export interface EgressEvent {
  time: string;
  count: number;
  protocol: string;
  host: string;
  port: number;
  allowed: boolean;
  rule: string;
  would_deny?: boolean;
  closed?: boolean;
  connector?: string;
  method?: string;
  path?: string;
}

export interface AccessPolicy { allow_all?: boolean; name_prefix?: string; sprite_labels?: string[]; ask_endpoints?: string[]; ask_tools?: string[] }
export interface Connector { id: string; name: string; provider: string; access_policy: AccessPolicy; provider_info: { hosts: string[] | null }; problem?: string }
export interface Provider { provider: string; display_name: string; hosts: string[] | null; methods: string[] }

export interface Approval {
  id: string;
  state: string;
  sprite: string;
  connector: string;
  rule: string;
  method: string;
  host: string;
  path: string;
  query?: string;
  body?: string;
  body_is_cut?: boolean;
  expires_at: string;
  settled_at?: string;
}

export interface Token {
  token?: string;
  id: string;
  name: string;
  member?: string;
  created_at: string;
  expires_at?: string;
  prefix?: string;
  sprite?: string;
  label?: string;
  max_sprites?: number;
  read_only?: boolean;
}

export interface FleetNode {
  id: string;
  name: string;
  region?: string;
  version: string;
  started_at?: string;
  state: string;
  problem?: string;
  running: number;
  warm: number;
  free_memory_mb: number;
}

export interface Identity { organization: string; token_id: string; member?: { email: string }; admin: boolean; operator: boolean; read_only?: boolean }
export interface Member { id: string; email: string }
