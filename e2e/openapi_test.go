package e2e

import (
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/door/sprites/openapi"
)

// strictOpenAPI allows no field that the document does not name, or nearly any reply would fit any schema.
var strictOpenAPI = sync.OnceValues(func() (*openapi3.T, error) {
	doc, err := openapi3.NewLoader().LoadFromData(openapi.Document())
	if err != nil {
		return nil, err
	}
	for _, schema := range doc.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false)
	}
	return doc, nil
})

var nativePatterns = sync.OnceValue(sprites.Routes)

var providerPath = regexp.MustCompile(`^/v1/oauth/\w+/(authorize|callback|device|app)`)

// wantAsDescribed holds a reply of the API to the OpenAPI document, and also the request if that succeeded.
func (w *accessWorld) wantAsDescribed(c *accessCaller, row accessRow, reply accessReply) {
	method, path, _ := strings.Cut(strings.Replace(row.pattern(), "...}", "}", 1), " ")
	item := must(strictOpenAPI())(w.t).Paths.Value(providerPath.ReplaceAllString(path, "/v1/oauth/{provider}/$1"))
	if !slices.Contains(nativePatterns(), row.pattern()) {
		return // it is another door's
	}
	op := item.GetOperation(method)
	err := checkReply(op, reply)
	if _, target := w.target(c, row); err == nil && reply.status < 300 {
		err = checkRequest(op, must(url.Parse(target))(w.t).Query(), w.expand(c, row.body))
	}
	if err != nil {
		w.complain(accessDoor{name: "OpenAPI"}, row, c, reply, fmt.Sprintf("%.400s", err))
	}
}

func checkRequest(op *openapi3.Operation, query url.Values, body string) error {
	for name := range query {
		if op.Parameters.GetByInAndName("query", name) == nil {
			return fmt.Errorf("the parameter %s is not described", name)
		}
	}
	for _, p := range op.Parameters {
		if p.Value.In == "query" && p.Value.Required && !query.Has(p.Value.Name) {
			return fmt.Errorf("it did without %s", p.Value.Name)
		}
	}
	switch {
	case body == "" && (op.RequestBody == nil || !op.RequestBody.Value.Required):
		return nil
	case op.RequestBody == nil:
		return fmt.Errorf("the body %q is not described", body)
	}
	return checkJSON(op.RequestBody.Value.Content.Get("application/json"), body)
}

func checkReply(op *openapi3.Operation, reply accessReply) error {
	described := op.Responses.Status(reply.status)
	if reply.status >= 400 {
		described = op.Responses.Default()
	}
	mediaType, _, _ := mime.ParseMediaType(reply.header.Get("Content-Type"))
	switch {
	case described == nil:
		return fmt.Errorf("the status %d is not described", reply.status)
	case reply.header.Get("Hob-Request-Id") == "":
		return fmt.Errorf("the header %v has no id", reply.header)
	case reply.body == "" && len(described.Value.Content) == 0:
		return nil
	case described.Value.Content[mediaType] == nil:
		return fmt.Errorf("the type %q is not described", mediaType)
	}
	for line := range strings.Lines(reply.body) {
		if strings.HasSuffix(line, "\n") && op.OperationID != "getOpenAPI" { // a long reply has been cut short
			if err := checkJSON(described.Value.Content[mediaType], line); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkJSON(described *openapi3.MediaType, text string) error {
	if described == nil || described.Schema == nil {
		return nil
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	return described.Schema.Value.VisitJSON(value)
}

func TestTheOpenAPISchemasTellRightFromWrong(t *testing.T) {
	op := must(strictOpenAPI())(t).Paths.Value("/v1/domains").Get
	for body, fits := range map[string]bool{
		`{"domains":[{"domain":"d","url":"u","sprite":"s"}]}`:             true,
		`{"domains":[{"domain":"d","url":"u"}]}`:                          false,
		`{"domains":[{"domain":"d","url":"u","sprite":"s","port":"80"}]}`: false,
		`{"domains":[{"domain":"d","url":"u","sprite":"s","more":1}]}`:    false,
		`{"domains":null}`: false,
	} {
		err := checkReply(op, accessReply{status: http.StatusOK, body: body + "\n", header: http.Header{"Content-Type": {"application/json"}, "Hob-Request-Id": {"id"}}})
		equal(t, body+" fits", err == nil, fits)
	}
}
