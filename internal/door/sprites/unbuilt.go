package sprites

import (
	"net/http"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/policy"
)

// unbuilt names the parts of the Sprites API that hob lacks, by the path that they and their children have.
var unbuilt = map[string]string{
	"/v1/usage": "usage reports",
}

// notBuilt is not a 404, which SDKs report as a missing sprite, checkpoint or service, with the message dropped.
func notBuilt(feature string) error {
	return refuse(http.StatusNotImplemented, "not_implemented", "hob %s does not have %s", client.Version, feature)
}

func (d *door) refuseUnbuilt() {
	for path, feature := range unbuilt {
		handler := d.serve(policy.ToRead, func(*request) error { return notBuilt(feature) })
		d.mux.Otherwise(path, handler)
		d.mux.Otherwise(path+"/", handler)
	}
}
