package catalog

// SandboxNetwork is what a sandbox's owner asked of its traffic.
type SandboxNetwork struct{}
