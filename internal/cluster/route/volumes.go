package route

import (
	"context"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

const serviceVacate = "vacate-volume"

// VolumeFiles is the node that can reach a volume's files: that of its writer or its clerk, or else the one that all
// would have hire a clerk.
func VolumeFiles(head catalog.Head) To {
	if users := head.Volume.Users; len(users) == 1 && !users[0].ReadOnly {
		return Runner(sprite.Ref{Org: head.Org, Name: users[0].Name})
	} else if head.Owner != "" {
		return At(head.Owner)
	}
	return Home(head.ID)
}

// OfferVolumes lets other nodes call Vacate.
func (r *Router) OfferVolumes(volumes *sprite.Volumes) {
	Offer(r, serviceVacate, func(ctx context.Context, id string, send func(bool) error) {
		volumes.Vacate(ctx, id)
		_ = send(true)
	})
}

// Vacate has any node's clerk let go of a volume that is about to be attached. If that fails, the attach says why.
func (r *Router) Vacate(ctx context.Context, volumes *sprite.Volumes, ref sprite.Ref) {
	if r == nil {
		return
	}
	switch info, err := volumes.Get(ctx, ref); {
	case err != nil || info.Head.Owner == "" || len(info.Head.Volume.Users) > 0:
	case info.Head.Owner == r.Self:
		volumes.Vacate(ctx, info.Head.ID)
	default:
		_ = Tell(ctx, r, At(info.Head.Owner), serviceVacate, info.Head.ID)
	}
}
