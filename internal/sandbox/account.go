package sandbox

import (
	"context"

	"github.com/hob/hob/internal/sprite"
)

// prepareAccount gives a new sandbox the account DefaultUser, if its image lacks that.
func prepareAccount(context.Context, Sandbox, sprite.Computer) error { return nil }
