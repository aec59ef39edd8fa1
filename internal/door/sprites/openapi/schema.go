package openapi

import (
	"reflect"
	"slices"
	"strings"
	"time"
)

// optional are the fields that a client need not send, or that only some lines of a stream have, though Go always writes them.
var optional = map[string]string{
	"ServiceRequest": "args needs", "HookRequest": "args on", "MemoryPolicy": "autoscale",
	"DeleteRequest": "path", "WatchRequest": "recursive", "CustomConnector": "provider api_key",
}

// schemas are the named ones, by name. They are not jsonschema.For's, which repeats a type wherever it is used, so that a
// generated client would have a Sprite for each route.
type schemas map[string]any

// of is the schema of what encoding/json makes of t.
func (s schemas) of(t reflect.Type) object {
	switch kind := t.Kind(); {
	case t == typeOf[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == typeOf[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case kind == reflect.Pointer:
		return s.of(t.Elem())
	case kind == reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case kind == reflect.Struct && t.Name() == "":
		return s.object(t)
	case kind == reflect.Struct:
		name := nameOf(t)
		if _, known := s[name]; !known {
			s[name] = nil // for a type that holds itself
			s[name] = s.object(t)
		}
		return ref("schemas", name)
	case kind == reflect.String:
		return object{"type": "string"}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case kind == reflect.Float64:
		return object{"type": "number"}
	case kind == reflect.Int64, kind == reflect.Uint32, kind == reflect.Uint64:
		return object{"type": "integer", "format": "int64"}
	case kind == reflect.Int:
		return object{"type": "integer"}
	case kind == reflect.Interface:
		return object{}
	}
	panic("openapi: no schema for " + t.String()) // only a change to a wire type can cause it, which the tests meet first
}

// nameOf calls JobEvent[client.Usage] UsageJobEvent.
func nameOf(t reflect.Type) string {
	name, argument, _ := strings.Cut(strings.TrimSuffix(t.Name(), "]"), "[")
	return argument[strings.LastIndex(argument, ".")+1:] + strings.ToUpper(name[:1]) + name[1:]
}

func (s schemas) object(t reflect.Type) object {
	properties := object{}
	schema := object{"type": "object", "properties": properties}
	if required := s.addFields(t, properties); len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func (s schemas) addFields(t reflect.Type, properties object) (required []string) {
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "-" || !field.IsExported():
		case name == "" && field.Type.Kind() == reflect.Pointer: // embedded, and there whole or not at all
			s.addFields(field.Type.Elem(), properties)
		case name == "":
			required = append(required, s.addFields(field.Type, properties)...)
		case strings.Contains(options, "omit"):
			properties[name] = s.of(field.Type)
		case field.Type.Kind() == reflect.Pointer:
			properties[name], required = object{"anyOf": []object{s.of(field.Type), {"type": "null"}}}, append(required, name)
		default:
			properties[name], required = s.of(field.Type), append(required, name)
		}
	}
	if t.Name() == "" {
		return required
	}
	return slices.DeleteFunc(required, func(name string) bool { return slices.Contains(strings.Fields(optional[nameOf(t)]), name) })
}
