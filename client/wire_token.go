package client

import "time"

// TokenRequest describes a new token.
type TokenRequest struct {
	Name    string `json:"name"`
	Prefix  string `json:"prefix,omitempty"`  // limits the token to sprites whose names start so
	Expires string `json:"expires,omitempty"` // a duration such as "720h", or an RFC 3339 time
	Member  string `json:"member,omitempty"`  // the id or email of the member whose it is to be; by default the caller's own
	TokenLimits
}

// TokenLimits narrow a token further. Every one that is set applies.
type TokenLimits struct {
	Sprite     string `json:"sprite,omitempty"`      // only the sprite that has this name now
	Label      string `json:"label,omitempty"`       // only the sprites that have this label, which those that it makes get
	MaxSprites int    `json:"max_sprites,omitempty"` // the most live sprites of its making
	ReadOnly   bool   `json:"read_only,omitempty"`
}

// Token describes an API token.
type Token struct {
	// Token is the secret. Only the reply that creates a token holds it.
	Token     string    `json:"token,omitempty"`
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Prefix    string    `json:"prefix,omitempty"`
	Member    string    `json:"member,omitempty"` // the id of the member whose role it has
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	TokenLimits
	SpriteID string `json:"sprite_id,omitempty"` // of Sprite
	// MCP is set if this is an MCP client's sign-in. Name is then what the client calls itself, and use puts off ExpiresAt.
	MCP *MCPSignIn `json:"mcp,omitempty"`
}

// MCPSignIn is what a person let an MCP client do.
type MCPSignIn struct {
	ApprovedBy string `json:"approved_by"` // the id of the token that it ends with
	ReturnsTo  string `json:"returns_to"`  // the host of the client's redirect URI
	MaxSprites int    `json:"max_sprites,omitempty"`
	ReadOnly   bool   `json:"read_only"`
}

// TokenList is the reply to a request for an organization's tokens.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}
