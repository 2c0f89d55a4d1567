package rolecast

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// schemaOf gives the JSON Schema of what encoding/json reads into a T.
func schemaOf[T any]() (object, error) {
	s := schemas{open: map[reflect.Type]string{}, definitions: object{}}
	schema := s.of(reflect.TypeFor[T]())
	if len(s.definitions) > 0 {
		schema["$defs"] = s.definitions
	}
	return schema, s.err
}

type schemas struct {
	// open holds the types being worked out. One that turns out to hold itself gets a name in definitions.
	open        map[reflect.Type]string
	definitions object
	err         error
}

func (s *schemas) of(t reflect.Type) object {
	if name, isOpen := s.open[t]; isOpen {
		s.open[t] = cmp.Or(name, fmt.Sprint("type", len(s.definitions)))
		s.definitions[s.open[t]] = nil
		return object{"$ref": "#/$defs/" + s.open[t]}
	}
	if t.Name() != "" {
		s.open[t] = ""
	}
	schema := s.spelledOut(t)
	if name := s.open[t]; name != "" {
		s.definitions[name] = maps.Clone(schema)
	}
	delete(s.open, t)
	return schema
}

func (s *schemas) spelledOut(t reflect.Type) object {
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()), kind == reflect.String:
		return object{"type": "string"}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()), kind == reflect.Interface:
		return object{}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt():
		return object{"type": "integer"}
	case zero.CanUint():
		return object{"type": "integer", "minimum": 0}
	case zero.CanFloat():
		return object{"type": "number"}
	case kind == reflect.Pointer:
		return object{"anyOf": []object{s.of(t.Elem()), {"type": "null"}}}
	case kind == reflect.Slice || kind == reflect.Array:
		return object{"type": "array", "items": s.of(t.Elem())}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case kind == reflect.Struct:
		return s.ofStruct(t)
	}
	s.err = fmt.Errorf("%v has no JSON Schema", t)
	return object{}
}

func (s *schemas) ofStruct(t reflect.Type) object {
	properties, required, taken := object{}, []string{}, []int(nil)
	for _, field := range reflect.VisibleFields(t) {
		if taken != nil && len(field.Index) > len(taken) && slices.Equal(field.Index[:len(taken)], taken) {
			continue
		}
		tag, inner := field.Tag.Get("json"), field.Type
		name, options, _ := strings.Cut(tag, ",")
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		// The fields of an embedded struct follow it, and stand in its place unless it has a name of its own.
		if field.Anonymous && name == "" && inner.Kind() == reflect.Struct {
			continue
		}
		taken = field.Index
		if tag == "-" || !field.IsExported() {
			continue
		}
		name = cmp.Or(name, field.Name)
		schema := s.of(field.Type)
		if slices.Contains(strings.Split(options, ","), "string") {
			schema = object{"type": "string"}
		}
		if description := field.Tag.Get("description"); description != "" {
			schema["description"] = description
		}
		properties[name] = schema
		if !strings.Contains(options, "omit") && field.Type.Kind() != reflect.Pointer {
			required = append(required, name)
		}
	}
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}
