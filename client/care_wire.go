package client

// JobEvent is one line of the answer to a route under /v1/admin. The last has the type "complete" or "error".
type JobEvent[Result any] struct {
	Type    string  `json:"type"` // "progress", "heartbeat", "complete" or "error"
	Message string  `json:"message,omitempty"`
	Result  *Result `json:"result,omitempty"`
}

// Collected is what a collection did.
type Collected struct {
	Deleted    int   `json:"deleted_objects"`
	Repacked   int   `json:"repacked_objects"`
	FreedBytes int64 `json:"freed_bytes"`
	KeptBytes  int64 `json:"kept_bytes"`
}

// FsckReport is what a check of the store found.
type FsckReport struct {
	Sprites     int      `json:"sprites"`           // deleted ones included
	Volumes     int      `json:"volumes,omitempty"` // likewise
	Checkpoints int      `json:"checkpoints"`
	Packs       int      `json:"packs"`
	Bytes       int64    `json:"bytes"`
	Damage      []Damage `json:"damage"`
	Notes       []string `json:"notes"` // oddities that are no damage
}

// Damage is one object that is missing from the store, or altered.
type Damage struct {
	Object  string   `json:"object"`
	Problem string   `json:"problem"`
	Affects []Victim `json:"affects"`
}

// Victim is a sprite, a volume or an image that needs a damaged object. With no Disk, Memory or Checkpoints, it needs a record.
type Victim struct {
	ID           string   `json:"id,omitempty"`
	Sprite       string   `json:"sprite,omitempty"`
	Image        string   `json:"image,omitempty"`
	Volume       string   `json:"volume,omitempty"`
	Deleted      bool     `json:"deleted,omitempty"`
	Disk         bool     `json:"disk,omitempty"`
	Memory       bool     `json:"memory,omitempty"`
	Checkpoints  []string `json:"checkpoints,omitempty"`
	Organization string   `json:"organization,omitempty"` // absent for the default one
}

// SpriteUsage is what one sprite keeps in the store beyond its image, in bytes as stored.
type SpriteUsage struct {
	ID              string `json:"id"`
	Name            string `json:"name"`
	Organization    string `json:"organization,omitempty"` // absent for the default one
	OwnBytes        int64  `json:"own_bytes"`              // its disk
	CheckpointBytes int64  `json:"checkpoint_bytes"`       // what only its checkpoints keep
	SharedBytes     int64  `json:"shared_bytes"`           // what an ancestor that still exists wrote; not part of the two above
	MemoryBytes     int64  `json:"memory_bytes"`
	Checkpoints     int    `json:"checkpoints"`
	Gets            int64  `json:"get_requests"` // since it was made
	Puts            int64  `json:"put_requests"`
	Problem         string `json:"problem,omitempty"` // why the figures fall short
}

// VolumeUsage is what one volume keeps in the store, in bytes as stored.
type VolumeUsage struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	Organization string `json:"organization,omitempty"` // absent for the default one
	OwnBytes     int64  `json:"own_bytes"`              // its disk and its recoveries
	SharedBytes  int64  `json:"shared_bytes"`           // what a volume that it was copied from, and that still exists, wrote
	Gets         int64  `json:"get_requests"`
	Puts         int64  `json:"put_requests"`
	Problem      string `json:"problem,omitempty"`
}

// Usage is the whole store. The other byte counts have no byte in common, and add up to StoredBytes.
type Usage struct {
	Sprites        []SpriteUsage `json:"sprites"`
	DeletedSprites int           `json:"deleted_sprites"`
	SpriteBytes    int64         `json:"sprite_bytes"`
	ImageBytes     int64         `json:"image_bytes"`
	Volumes        []VolumeUsage `json:"volumes,omitempty"`
	VolumeBytes    int64         `json:"volume_bytes,omitempty"` // removed ones included
	DeletedBytes   int64         `json:"deleted_bytes"`
	OtherBytes     int64         `json:"other_bytes"` // records, indexes, and what awaits collection
	StoredBytes    int64         `json:"stored_bytes"`
	Objects        int           `json:"objects"`
}

// BackupRequest says where to copy the store.
type BackupRequest struct {
	Store string `json:"store"` // a URL as for `hob serve --store`; a folder is one on the server
	// Credentials are for a bucket. Without them the server uses its own.
	Credentials *BucketCredentials `json:"credentials,omitempty"`
}

// BucketCredentials are used for one backup, and not kept.
type BucketCredentials struct {
	AccessKeyID     string `json:"access_key_id"`
	SecretAccessKey string `json:"secret_access_key"`
	SessionToken    string `json:"session_token,omitempty"`
}

// String keeps them out of logs.
func (BucketCredentials) String() string { return "[credentials]" }

// BackupResult is what a backup did.
type BackupResult struct {
	Sprites        int   `json:"sprites"`
	DeletedSprites int   `json:"deleted_sprites"`
	CopiedPacks    int   `json:"copied_packs"`
	CopiedBytes    int64 `json:"copied_bytes"`
	Removed        int   `json:"removed_objects"`
	RemovedBytes   int64 `json:"removed_bytes"`
	// Failures are what is damaged in the source, and so was not copied. With any, nothing is removed from the copy.
	Failures []string `json:"failures"`
	// Warnings name the sprites whose latest writes could not be put in the store first.
	Warnings []string `json:"warnings"`
}
