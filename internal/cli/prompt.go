package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/term"
)

var errNoAnswer = errors.New("cancelled")

// ask reads one line from the terminal.
func (a *app) ask(question string) (string, error) {
	fmt.Fprint(a.stderr, escape(question))
	line, err := bufio.NewReader(a.stdin).ReadString('\n')
	if err != nil {
		a.note("")
		return "", errNoAnswer
	}
	return strings.TrimSpace(line), nil
}

// askSecret reads in raw mode, where Ctrl-C is a key: as a signal it would leave the terminal's echo off.
func (a *app) askSecret(question string) (secret string, err error) {
	fd, _ := terminalFd(a.stdin)
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, term.Restore(fd, before)) }()
	secret, err = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{a.stdin, a.stderr}, "").ReadPassword(question)
	if err != nil {
		return "", errNoAnswer
	}
	return strings.TrimSpace(secret), nil
}

// pick returns the index of the option that the person chooses.
func (a *app) pick(what string, options []string) (int, error) {
	for i, option := range options {
		a.note("%3d  %s", i+1, escape(option))
	}
	answer, err := a.ask(fmt.Sprintf("Which %s? [1-%d] ", what, len(options)))
	if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(answer)
	if err != nil || n < 1 || n > len(options) {
		return 0, fmt.Errorf("%q is not a number from 1 to %d", answer, len(options))
	}
	return n - 1, nil
}

// agrees asks a question to which the answer is no, unless it is y or yes.
func (a *app) agrees(question string) bool {
	answer, err := a.ask(question + " [y/N] ")
	answer = strings.ToLower(answer)
	return err == nil && (answer == "y" || answer == "yes")
}
