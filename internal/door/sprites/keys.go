package sprites

import (
	"errors"
	"net/http"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/seal"
)

func (d *door) keyRoutes() {
	d.route(policy.ToOperate, "POST", "/v1/admin/rotate-key", d.rotateKey)
}

func (d *door) rotateKey(r *request) error {
	// A key that was misnamed or left empty must not be taken for none: its sender would keep it as the store's.
	var body struct {
		NewKey *string `json:"new_key"`
	}
	err := r.decodeStrictly(&body)
	if err != nil {
		return err
	}
	var given seal.MasterKey
	if body.NewKey != nil {
		if given, err = seal.ParseMasterKey(*body.NewKey); err != nil {
			return badRequest("%v", err)
		}
	}
	done, err := d.Care.RotateKey(r.Context(), given)
	if errors.Is(err, catalog.ErrWrongKey) {
		return refuse(http.StatusConflict, "conflict", "%v", err)
	} else if err != nil {
		return careError("", err)
	}
	return r.reply(http.StatusOK, done)
}
