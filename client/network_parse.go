package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// UnknownFieldError is a field of a network policy, or of one of its rules, that does not exist.
type UnknownFieldError struct {
	Field string
	Known []string // those that do
}

func (e *UnknownFieldError) Error() string {
	return fmt.Sprintf("the field %.80q is unknown; the fields are %s", e.Field, strings.Join(e.Known, ", "))
}

// ParseNetworkPolicy reads a policy's JSON as the server does. It refuses a field that is unknown or repeated, because
// a policy that is read in part allows more than was meant. It does not check the rules' values.
func ParseNetworkPolicy(text []byte) (policy NetworkPolicy, err error) {
	fields, err := readFields(text, &policy, "rules", "block_all", "report_only")
	if err != nil {
		return NetworkPolicy{}, err
	} else if fields["rules"] == nil {
		return NetworkPolicy{}, errors.New(`the policy has no "rules"; give a list, even if it is empty: {"rules":[]}`)
	}
	return policy, checkRuleFields("rules", fields["rules"])
}

// ParseNetworkChange is as strict as ParseNetworkPolicy.
func ParseNetworkChange(text []byte) (change NetworkChange, err error) {
	fields, err := readFields(text, &change, "add", "remove", "block_all", "report_only")
	if err != nil {
		return NetworkChange{}, err
	}
	return change, errors.Join(checkRuleFields("add", fields["add"]), checkRuleFields("remove", fields["remove"]))
}

func checkRuleFields(name string, list json.RawMessage) error {
	var rules []json.RawMessage
	_ = json.Unmarshal(list, &rules) // it is absent, or has been read as a list already
	for i, rule := range rules {
		if _, err := readFields(rule, new(NetworkRule), "include", "domain", "cidr", "action", "ports"); err != nil {
			return fmt.Errorf("rule %d of %q: %w", i+1, name, err)
		}
	}
	return nil
}

// readFields decodes an object that has no field but the known ones, and returns the text of each.
func readFields(text []byte, into any, known ...string) (map[string]json.RawMessage, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty, and must be a JSON object with the fields " + strings.Join(known, ", "))
	}
	err := json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON: %w", lineAt(text, syntax.Offset), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, errors.New("it must be a JSON object with the fields " + strings.Join(known, ", "))
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf(`line %d: %.80q cannot take a JSON %.80s; a rule is like {"domain":"example.com","action":"allow","ports":[443]}, and a switch is true or false`,
			lineAt(text, wrong.Offset), wrong.Field, wrong.Value)
	}
	fields := map[string]json.RawMessage{}
	for err == nil && decoder.More() {
		token, _ := decoder.Token() // the text is known to be valid
		name, _ := token.(string)
		folded := strings.ToLower(name)
		if !slices.Contains(known, folded) {
			return nil, &UnknownFieldError{Field: name, Known: known}
		} else if fields[folded] != nil {
			return nil, fmt.Errorf("the field %q is given twice", name)
		}
		var value json.RawMessage
		err = decoder.Decode(&value)
		fields[folded] = value
	}
	return fields, err
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(max(offset-1, 0), int64(len(text)))], []byte("\n"))
}
