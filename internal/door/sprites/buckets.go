package sprites

import (
	"errors"
	"net/http"
	"slices"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/bucket"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

func (d *door) bucketRoutes() {
	d.route(policy.ToRead, "GET", oneSprite+"/buckets", d.listBuckets)
	d.route(policy.ToUse, "POST", oneSprite+"/buckets", d.mountBucket)
	d.route(policy.ToUse, "DELETE", oneSprite+"/buckets", d.unmountBucket)
}

var bucketRefusals = map[error]refusal{
	bucket.ErrInvalid:     {status: http.StatusBadRequest, code: "invalid_request"},
	bucket.ErrNotFound:    {status: http.StatusNotFound, code: "not_found"},
	bucket.ErrConflict:    {status: http.StatusConflict, code: "conflict"},
	bucket.ErrFailed:      {status: http.StatusBadRequest, code: "mount_failed"},
	connector.ErrNotFound: {status: http.StatusNotFound, code: "not_found"},
}

// useBuckets is open to a token with a prefix, since the sprite's grant decides what a mount reaches.
func (r *request) useBuckets(work func(bucket.Sprite) error) error {
	err := r.use("bucket", func(c sprite.Computer) error { return work(bucket.Sprite{Agent: c.Agent, Env: c.Env}) })
	for cause, known := range bucketRefusals {
		if errors.Is(err, cause) {
			return refuse(known.status, known.code, "%v", err)
		}
	}
	return err
}

func mountBody(m bucket.Mount, connections ...*connector.Connection) client.BucketMount {
	body := client.BucketMount{
		Path: m.Path, Connector: m.Connector, ConnectorID: m.Connector, ReadOnly: m.ReadOnly, Service: m.Service, Status: m.Status, Problem: m.Problem,
	}
	if at := slices.IndexFunc(connections, func(c *connector.Connection) bool { return c.ID == m.Connector && c.Bucket != nil }); at >= 0 {
		body.Connector, body.ReadOnly = connections[at].Name, m.ReadOnly || connections[at].Bucket.ReadOnly
	} else {
		body.Problem = "its connector has been removed; unmount it"
	}
	return body
}

func (d *door) listBuckets(r *request) error {
	return r.useBuckets(func(s bucket.Sprite) error {
		mounts, err := s.List(r.Context())
		if err != nil {
			return err
		}
		connections, _ := d.Connectors.Registry.Connections(r.caller.Org)
		body := client.BucketMountList{Mounts: []client.BucketMount{}}
		for _, m := range mounts {
			body.Mounts = append(body.Mounts, mountBody(m, connections...))
		}
		return r.reply(http.StatusOK, body)
	})
}

func (d *door) mountBucket(r *request) error {
	var body client.BucketMountRequest
	if err := r.decode(&body); err != nil {
		return err
	} else if body.Connector == "" || body.Path == "" {
		return badRequest(`give a connector and a path, such as {"connector": "photos", "path": "/mnt/photos"}`)
	}
	return r.useBuckets(func(s bucket.Sprite) error {
		c, err := d.Connectors.Registry.Get(r.Context(), r.caller.Org, body.Connector)
		if err != nil {
			return err
		} else if c.Bucket == nil {
			return badRequest("the connector %q is not a bucket; add one with `hob connector add s3`", c.Name)
		}
		m, err := s.Mount(r.Context(), bucket.Mount{Connector: c.ID, Path: body.Path, ReadOnly: body.ReadOnly})
		if err != nil {
			return err
		}
		return r.reply(http.StatusCreated, mountBody(m, c))
	})
}

func (d *door) unmountBucket(r *request) error {
	force := r.query.flag("force", false)
	if r.query.err != nil {
		return r.query.err
	}
	return r.replyDone(r.useBuckets(func(s bucket.Sprite) error { return s.Unmount(r.Context(), r.query.Get("path"), force) }))
}
