// Package filesystempb has the messages of envd's filesystem service.
package filesystempb

//go:generate protoc --go_out=. --go_opt=paths=source_relative filesystem.proto
