package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxCodeResults = 20
	maxImages      = 8
	maxImageBytes  = 4 << 20 // of all together
	// maxCodeLine is enough for one image, in base64 and in two formats.
	maxCodeLine = 16 << 20
)

// illustrated is a result that has images after its text.
type illustrated struct {
	value  any
	images []sdk.Content
}

type codeError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback,omitempty"`
}

type codeResult struct {
	Text  string `json:"text"`
	Image int    `json:"image,omitempty"` // counts from 1
}

// execution gathers the lines of the code interpreter's answer, which are the guest's and so may be anything.
type execution struct {
	Stdout  string       `json:"stdout"`
	Stderr  string       `json:"stderr"`
	Results []codeResult `json:"results"`
	Error   *codeError   `json:"error,omitempty"`
	Note    string       `json:"note,omitempty"`

	stdout, stderr excerpt
	images         []sdk.Content
	imageBytes     int
	resultBytes    int
	leftOut        int
	line           []byte // that has not ended yet
}

func newExecution() *execution {
	return &execution{Results: []codeResult{}, stdout: bothEnds, stderr: bothEnds}
}

func (e *execution) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		e.line = append(e.line, piece[:min(len(piece), maxCodeLine-len(e.line))]...)
		if piece[len(piece)-1] == '\n' {
			e.take(e.line)
			e.line = e.line[:0]
		}
	}
	return len(p), nil
}

func (e *execution) take(line []byte) {
	var event struct {
		Type, Text, Markdown, Latex, HTML string
		PNG, JPEG                         []byte
		codeError
	}
	if err := json.Unmarshal(line, &event); err != nil {
		e.leftOut++
		return
	}
	switch event.Type {
	case "stdout":
		_, _ = e.stdout.Write([]byte(event.Text))
	case "stderr":
		_, _ = e.stderr.Write([]byte(event.Text))
	case "error":
		e.Error = &codeError{shorten(event.Name, 100), shorten(event.Value, 1<<10), shorten(event.Traceback, 4<<10)}
	case "result":
		if len(e.Results) == maxCodeResults {
			e.leftOut++
			return
		}
		text := shorten(cmp.Or(event.Markdown, event.Text, event.Latex, event.HTML), max(100, (pageSize-e.resultBytes)/4))
		e.resultBytes += len(text)
		e.Results = append(e.Results, codeResult{text, e.addImage(event.PNG, event.JPEG)})
	}
}

// addImage returns its number, or 0. A model's API refuses a whole conversation for an image that is not of its type.
func (e *execution) addImage(png, jpeg []byte) int {
	image := &sdk.ImageContent{Data: png, MIMEType: "image/png"}
	if len(png) == 0 {
		image = &sdk.ImageContent{Data: jpeg, MIMEType: "image/jpeg"}
	}
	switch {
	case len(image.Data) == 0:
		return 0
	case len(e.images) == maxImages, e.imageBytes+len(image.Data) > maxImageBytes, http.DetectContentType(image.Data) != image.MIMEType:
		e.leftOut++
		return 0
	}
	e.images, e.imageBytes = append(e.images, image), e.imageBytes+len(image.Data)
	return len(e.images)
}

// shorten keeps that many bytes of each end.
func shorten(text string, each int) string {
	ends := excerpt{headSize: each, tailSize: each}
	_, _ = ends.Write([]byte(text))
	text, _, _ = ends.text()
	return text
}

func (e *execution) finish() illustrated {
	e.Stdout, _, _ = e.stdout.text()
	e.Stderr, _, _ = e.stderr.text()
	if e.leftOut > 0 {
		e.Note = fmt.Sprintf("%d outputs were left out: a call returns %d results, and %d valid images of %d MiB in all. Show fewer or smaller ones.",
			e.leftOut, maxCodeResults, maxImages, maxImageBytes>>20)
	}
	return illustrated{e, e.images}
}
