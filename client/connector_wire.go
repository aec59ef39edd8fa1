package client

import "time"

// AccessPolicy says which sprites may use a connector, and for what. The zero value admits nobody.
type AccessPolicy struct {
	AllowAll     bool     `json:"allow_all,omitempty"`
	NamePrefix   string   `json:"name_prefix,omitempty"`
	SpriteLabels []string `json:"sprite_labels,omitempty"` // a sprite needs them all

	// An endpoint is a path or a prefix that ends in "*", after an optional method and a space.
	AllowedEndpoints []string `json:"allowed_endpoints,omitempty"`
	BlockedEndpoints []string `json:"blocked_endpoints,omitempty"`
	AskEndpoints     []string `json:"ask_endpoints,omitempty"` // a person must approve each request
	AllowedMethods   []string `json:"allowed_methods,omitempty"`
	BlockedMethods   []string `json:"blocked_methods,omitempty"`

	// These take the place of endpoints and methods for the provider "mcp". In a tool's name, "*" is any text.
	AllowedTools []string `json:"allowed_tools,omitempty"`
	BlockedTools []string `json:"blocked_tools,omitempty"`
	AskTools     []string `json:"ask_tools,omitempty"`

	RequestsPerMinute int `json:"requests_per_minute,omitempty"` // for each sprite; 0 is the default
}

// Connector is a credential that the server holds. It never includes the secret.
type Connector struct {
	ID             string        `json:"id"`
	Name           string        `json:"name"`
	Description    string        `json:"description,omitempty"`
	Provider       string        `json:"provider"`
	ConnectionType string        `json:"connection_type"` // "oauth" or "api_key"
	AccountID      string        `json:"provider_account_id"`
	AccountName    string        `json:"provider_account_name"`
	Scopes         *string       `json:"scopes"` // separated by commas
	AccessPolicy   AccessPolicy  `json:"access_policy"`
	ProviderInfo   ConnectorInfo `json:"provider_info"`
	UserID         string        `json:"user_id"` // of the token that added it
	Owner          *Owner        `json:"owner,omitempty"`
	TokenExpiresAt *time.Time    `json:"token_expires_at"`
	InsertedAt     time.Time     `json:"inserted_at"`
	UpdatedAt      time.Time     `json:"updated_at"`
	UsageSnippet   string        `json:"usage_snippet"`
	GatewayBaseURL string        `json:"gateway_base_url"`  // as a sprite reaches it
	Problem        string        `json:"problem,omitempty"` // why it needs a person, and what to do
}

// ConnectorInfo says where a connector's secret goes.
type ConnectorInfo struct {
	DisplayName string   `json:"display_name"`
	BaseAPIURL  string   `json:"base_api_url"` // where the gateway leads
	Hosts       []string `json:"hosts"`        // as URLs
	Env         []string `json:"env"`          // the variables that hold its placeholder in a sprite
	Bucket      *Bucket  `json:"bucket,omitempty"`
}

// Bucket is what a connector of the provider "s3" may reach. Its endpoint is the connector's BaseAPIURL, by default AWS's.
type Bucket struct {
	Name     string `json:"name"`
	Region   string `json:"region,omitempty"` // by default us-east-1
	Prefix   string `json:"prefix,omitempty"` // the folder that holds every key
	ReadOnly bool   `json:"read_only,omitempty"`
	// VirtualHosted puts the bucket in the endpoint's host name, and not in the path.
	VirtualHosted bool `json:"virtual_hosted,omitempty"`
}

// S3KeyParts go with the secret key of the provider "s3".
type S3KeyParts struct {
	AccessKeyID  string `json:"access_key_id,omitempty"`
	SessionToken string `json:"session_token,omitempty"`
}

// ConnectorReply is the reply about one connector.
type ConnectorReply struct {
	Connection Connector `json:"connection"`
}

// ConnectorList is the reply to a request for an organization's connectors.
type ConnectorList struct {
	Connections []Connector `json:"connections"`
}

// ConnectorSettings describe a new connector, however its secret is obtained.
type ConnectorSettings struct {
	Name         string        `json:"name,omitempty"` // by default the provider's; for a named secret, its variable
	Description  string        `json:"description,omitempty"`
	BaseAPIURL   string        `json:"base_api_url,omitempty"` // in place of the provider's hosts
	Hosts        []string      `json:"hosts,omitempty"`        // further names or URLs
	Env          []string      `json:"env,omitempty"`          // in place of the provider's variables
	AccessPolicy *AccessPolicy `json:"access_policy,omitempty"`
}

// ConnectorRequest describes a connector that is made from a key.
type ConnectorRequest struct {
	Provider string `json:"provider"`
	APIKey   string `json:"api_key"`
	ConnectorSettings
	AuthPlacement
	Bucket *Bucket `json:"bucket,omitempty"`
	S3KeyParts
}

// AuthPlacement is where the providers "custom_api" and "mcp" take a key.
type AuthPlacement struct {
	AuthMethod   string  `json:"auth_method,omitempty"` // header (the default), custom_header, query_param, url_path or basic
	HeaderName   string  `json:"auth_header_name,omitempty"`
	HeaderPrefix *string `json:"auth_header_prefix,omitempty"` // nil is "Bearer" in Authorization, and nothing elsewhere
	QueryParam   string  `json:"auth_query_param,omitempty"`
	PathPrefix   string  `json:"auth_path_prefix,omitempty"`
	Username     string  `json:"auth_username,omitempty"`
}

// ConnectorUpdate changes what it sets, and leaves the rest.
type ConnectorUpdate struct {
	Name        *string `json:"name,omitempty"`
	Description *string `json:"description,omitempty"`
	// AccessPolicy has fields of an [AccessPolicy] by their JSON names. A nil value clears one.
	AccessPolicy map[string]any `json:"access_policy,omitempty"`
	APIKey       *string        `json:"api_key,omitempty"`
	// These need APIKey.
	BaseAPIURL string   `json:"base_api_url,omitempty"`
	Hosts      []string `json:"hosts,omitempty"`
	S3KeyParts
}

// Provider is a kind of service that the server can connect to.
type Provider struct {
	ID          string   `json:"provider"`
	DisplayName string   `json:"display_name"`
	Description string   `json:"description"`
	Hosts       []string `json:"hosts"` // none if the user names them
	Env         []string `json:"env"`
	Methods     []string `json:"methods"` // of ConnectByKey, ConnectByOAuth and ConnectByDevice
	NeedsApp    bool     `json:"needs_app"`
	Scopes      []string `json:"default_scopes"`
	// RedirectURI suits a command line; port 0 is any. Without one, the provider shows a code to paste.
	RedirectURI string `json:"redirect_uri,omitempty"`
	Setup       string `json:"setup"`
	WebsiteURL  string `json:"website_url,omitempty"`
}

// The ways to obtain a provider's secret.
const (
	ConnectByKey    = "api_key"
	ConnectByOAuth  = "oauth"
	ConnectByDevice = "device"
)

// ProviderList is the reply to a request for the providers.
type ProviderList struct {
	Providers []Provider `json:"providers"`
}

// OAuthApp is a client that the user has registered with a provider.
type OAuthApp struct {
	ClientID        string `json:"client_id"`
	ClientSecret    string `json:"client_secret,omitempty"`     // only in requests
	HasClientSecret bool   `json:"has_client_secret,omitempty"` // only in replies

	// These are for the provider "oauth2".
	AuthorizeURL string `json:"authorize_url,omitempty"`
	TokenURL     string `json:"token_url,omitempty"`
	DeviceURL    string `json:"device_url,omitempty"`
	SecretInBody bool   `json:"secret_in_body,omitempty"` // in place of HTTP Basic
}

// AuthorizeRequest begins a sign-in.
type AuthorizeRequest struct {
	ConnectorSettings
	// ConnectionID is the id or name of a connector that is to get the secret, in place of a new one.
	ConnectionID string    `json:"connection_id,omitempty"`
	App          *OAuthApp `json:"app,omitempty"`        // by default the stored one
	Scopes       string    `json:"scopes,omitempty"`     // separated by commas, in place of the default ones
	AddScopes    string    `json:"add_scopes,omitempty"` // beside them
	RedirectURI  string    `json:"redirect_uri,omitempty"`
	State        string    `json:"state,omitempty"` // by default a random one
}

// Authorization is a sign-in that has begun.
type Authorization struct {
	AuthorizeURL string `json:"authorize_url"`
	State        string `json:"state"`
}

// OAuthCallback is what a provider sent a person's browser back with.
type OAuthCallback struct {
	State        string        `json:"state"`
	Code         string        `json:"code,omitempty"`  // or Discourse's payload
	Error        string        `json:"error,omitempty"` // in place of Code
	Issuer       string        `json:"iss,omitempty"`   // if the provider sent one
	RedirectURI  string        `json:"redirect_uri,omitempty"`
	AccessPolicy *AccessPolicy `json:"access_policy,omitempty"`
}

// DeviceAuthorization is a device flow that has begun.
type DeviceAuthorization struct {
	State           string    `json:"state"`
	UserCode        string    `json:"user_code"`
	VerificationURI string    `json:"verification_uri"`
	ExpiresAt       time.Time `json:"expires_at"`
}
