package catalog

import "github.com/hob/hob/internal/policy"

// SandboxNetwork is what a sandbox's owner asked of its traffic.
type SandboxNetwork struct {
	Private    bool   `json:"private,omitempty"`     // its ports need the traffic token
	MaskHost   string `json:"mask_host,omitempty"`   // the Host that its servers see
	HTTPSPorts []int  `json:"https_ports,omitempty"` // on which its servers speak TLS

	// Asked only describes. Settings.Network decides, and may have been changed since.
	Asked      SandboxRules      `json:"asked,omitzero"`
	Injections policy.Injections `json:"injections,omitzero"`
}

// SandboxRules are outbound rules as they were given. An allowance beats a denial, and the rest is open.
type SandboxRules struct {
	Allow      []string `json:"allow,omitempty"`
	Deny       []string `json:"deny,omitempty"`
	DNSServers []string `json:"dns_servers,omitzero"` // an empty list is not the default
	Internet   *bool    `json:"internet,omitempty"`
}
