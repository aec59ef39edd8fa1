package e2b

import (
	"net/http"

	"github.com/hob/hob/internal/sandbox"
)

const interpreterPort = 49999

// Interpreter is the parts of the code interpreter.
type Interpreter struct{}

// interpreterTemplate returns the code interpreter's template, if the name is one of its names.
func (d *Door) interpreterTemplate(*request, string) (from sandbox.Template, is bool, err error) {
	return from, false, nil
}

// serveInterpreter answers traffic for interpreterPort, whose tokens have not been checked.
func (d *Door) serveInterpreter(w http.ResponseWriter, r *http.Request, box sandbox.Sandbox) {
	http.NotFound(w, r)
}
