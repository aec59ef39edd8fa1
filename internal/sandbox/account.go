package sandbox

import (
	"context"
	"fmt"

	"github.com/hob/hob/internal/guest"
)

// PrepareAccount gives a guest the account DefaultUser, with a home and passwordless sudo, if its image lacks that.
func PrepareAccount(ctx context.Context, agent *guest.Client) error {
	if err := agent.AddAccount(ctx, DefaultUser); err != nil {
		return fmt.Errorf("add the account %q: %w", DefaultUser, err)
	}
	return nil
}
