package openapi

import (
	"net/http"
	"reflect"
	"strconv"
)

const (
	jsonType  = "application/json"
	linesType = "application/x-ndjson"
	bytesType = "application/octet-stream"
)

// group is the rows that one page of the manual covers.
type group struct {
	name, page string
	rows       []row
}

// row is one route. In its path, S stands for /v1/sprites/{name}.
type row struct {
	route, id, summary string
	parts              []part
}

func on(route, id, summary string, parts ...part) row { return row{route, id, summary, parts} }

// part adds a parameter, a body or a reply to an operation.
type part func(*operation)

type operation struct {
	types             schemas
	fields, responses object
	parameters        []object
}

func all(parts ...part) part {
	return func(op *operation) {
		for _, add := range parts {
			add(op)
		}
	}
}

func typeOf[T any]() reflect.Type { return reflect.TypeFor[T]() }

func parameter(in, name, description string, schema object) part {
	return func(op *operation) {
		op.parameters = append(op.parameters, object{"name": name, "in": in, "description": description, "schema": schema})
	}
}

func text(name, description string) part {
	return parameter("query", name, description, object{"type": "string"})
}

func texts(name, description string) part {
	return parameter("query", name, description, object{"type": "array", "items": object{"type": "string"}})
}

func flag(name, description string) part {
	return parameter("query", name, description, object{"type": "boolean"})
}

func number(name, description string) part {
	return parameter("query", name, description, object{"type": "integer", "minimum": 0})
}

func duration(name, description string) part {
	return text(name, description+", such as 500ms, 1m30s or a number of seconds")
}

func moment(name, description string) part {
	return text(name, description+": an RFC 3339 time, or a duration ago")
}

// pathWord is for a wildcard of the path that takes one word only.
func pathWord(wildcard, word string) part {
	return func(op *operation) {
		for _, p := range op.parameters {
			if p["name"] == wildcard {
				p["description"], p["schema"] = "Always "+word, object{"type": "string", "enum": []string{word}}
			}
		}
	}
}

// needed makes a parameter required.
func needed(add part) part {
	return all(add, func(op *operation) { op.parameters[len(op.parameters)-1]["required"] = true })
}

// takes is a JSON body, which is required if any of its fields is.
func takes[T any]() part {
	return func(op *operation) {
		body := object{"content": object{jsonType: object{"schema": op.types.of(typeOf[T]())}}}
		op.fields["requestBody"], body["required"] = body, op.types.object(typeOf[T]())["required"] != nil
	}
}

func takesBytes(description string) part {
	return func(op *operation) {
		op.fields["requestBody"] = object{"description": description, "content": object{bytesType: object{}}}
	}
}

func (op *operation) response(status int) object {
	key := strconv.Itoa(status)
	if op.responses[key] == nil {
		op.responses[key] = object{"description": http.StatusText(status), "headers": withRequestID()}
	}
	return op.responses[key].(object)
}

func (op *operation) addContent(status int, mediaType string, content object) {
	response := op.response(status)
	if response["content"] == nil {
		response["content"] = object{}
	}
	response["content"].(object)[mediaType] = content
}

func givesWith[T any](status int) part {
	return func(op *operation) { op.addContent(status, jsonType, object{"schema": op.types.of(typeOf[T]())}) }
}

func gives[T any]() part   { return givesWith[T](http.StatusOK) }
func creates[T any]() part { return givesWith[T](http.StatusCreated) }

// streams is a reply of JSON lines.
func streams[T any]() part {
	return func(op *operation) {
		op.addContent(http.StatusOK, linesType, object{"schema": op.types.of(typeOf[T]())})
	}
}

// givesRaw is a reply that has no schema.
func givesRaw(status int, mediaType, description string) part {
	return func(op *operation) {
		op.addContent(status, mediaType, object{})
		op.response(status)["description"] = description
	}
}

func givesNothing(op *operation) { op.response(http.StatusNoContent) }

func needsNoToken(op *operation) { op.fields["security"] = []object{} }

// socket is a WebSocket, with the types of its text messages.
func socket(description string, messages ...reflect.Type) part {
	return func(op *operation) {
		response, refs := op.response(http.StatusSwitchingProtocols), []object{}
		for _, t := range messages {
			refs = append(refs, op.types.of(t))
		}
		response["description"], response["x-messages"] = "A WebSocket. "+description, refs
	}
}
