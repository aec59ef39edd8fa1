// Package openapi describes the native API in OpenAPI 3.1. The routes come from one table, and their schemas from the
// wire types of package client. docs/openapi.json is a copy, which `go test -update` here renews.
package openapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hob/hob/client"
)

// object is a JSON object.
type object = map[string]any

var document = sync.OnceValue(func() []byte {
	var text bytes.Buffer
	write(&text, build(), 0)
	return append(text.Bytes(), '\n')
})

// Document returns the JSON, which must not be changed.
func Document() []byte { return document() }

// write puts each operation and each schema on one line, which keeps the file short and its changes small.
func write(to *bytes.Buffer, value any, depth int) {
	members, isObject := value.(object)
	if !isObject || depth == 3 {
		text, _ := json.Marshal(value) // it holds nothing that can fail
		to.Write(text)
		return
	}
	separator := "{"
	for _, name := range slices.Sorted(maps.Keys(members)) {
		fmt.Fprintf(to, "%s\n%s%q: ", separator, strings.Repeat("  ", depth+1), name)
		write(to, members[name], depth+1)
		separator = ","
	}
	to.WriteString("\n" + strings.Repeat("  ", depth) + "}")
}

func build() object {
	types, paths, tags := schemas{}, object{}, []object{}
	for _, group := range routes() {
		tags = append(tags, object{"name": group.name, "description": "See docs/" + group.page + ".md in hob's manual."})
		for _, row := range group.rows {
			method, path, _ := strings.Cut(strings.Replace(row.route, " S", " /v1/sprites/{name}", 1), " ")
			if paths[path] == nil {
				paths[path] = object{}
			}
			paths[path].(object)[strings.ToLower(method)] = row.describe(group.name, path, types)
		}
	}
	plain, ofFile := types.of(typeOf[client.ErrorBody]()), types.of(typeOf[client.FileErrorBody]())
	failure := func(description string, schema object) object {
		return object{"description": description, "headers": withRequestID(), "content": object{jsonType: object{"schema": schema}}}
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title": "hob", "version": "1",
			"description": "hob's native API: Fly.io's Sprites API, with additions. The schema of an " + linesType + " reply is that of each line. " +
				"A WebSocket lists its JSON messages under x-messages. Replies may gain fields.",
		},
		"servers":  []object{{"url": "/"}},
		"security": []object{{"token": []string{}}},
		"tags":     tags,
		"paths":    paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer", "description": "docs/tokens.md says what each kind of token may do."}},
			"headers": object{
				"RequestID": object{"description": "The id that the server's log knows the request by.", "schema": object{"type": "string"}},
			},
			"responses": object{
				"Error":     failure("A refusal or a failure. docs/api.md lists the codes.", plain),
				"FileError": failure("A refusal or a failure on a file route. Only a 401 has the first form.", object{"anyOf": []object{plain, ofFile}}),
			},
			"schemas": object(types),
		},
	}
}

func ref(kind, name string) object { return object{"$ref": "#/components/" + kind + "/" + name} }

func withRequestID() object { return object{client.RequestIDHeader: ref("headers", "RequestID")} }

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

func (r row) describe(tag, path string, types schemas) object {
	failure := "Error"
	if strings.Contains(path, "/fs/") {
		failure = "FileError"
	}
	op := &operation{types: types, responses: object{"default": ref("responses", failure)}}
	op.fields = object{"operationId": r.id, "summary": r.summary, "tags": []string{tag}, "responses": op.responses}
	for _, found := range wildcard.FindAllStringSubmatchIndex(path, -1) {
		before := strings.Split(path[:found[0]], "/")
		description, schema := pathParameter(before[len(before)-2])
		op.parameters = append(op.parameters, object{"name": path[found[2]:found[3]], "in": "path", "required": true, "description": description, "schema": schema})
	}
	all(r.parts...)(op)
	if op.parameters != nil {
		op.fields["parameters"] = op.parameters
	}
	return op.fields
}
