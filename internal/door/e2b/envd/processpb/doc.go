// Package processpb has the messages of envd's service process.Process.
package processpb

//go:generate protoc --go_out=. --go_opt=paths=source_relative process.proto
