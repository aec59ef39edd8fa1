package server

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestFleetSettings(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("HOB_ETCD_PASSWORD", "")
	for args, want := range map[string]string{
		"--etcd http://a:2379,http://b:2379/ --etcd http://[::1]:1": "[http://a:2379 http://b:2379 http://[::1]:1]",
		"--etcd http://a:1 --listen :7788 --advertise n1:7788":      "[http://a:1]",
		"--region eu-west --node-name n1":                           "[]",
		"--etcd a:2379":                                             "with a scheme and a port",
		"--etcd http://a":                                           "with a scheme and a port",
		"--etcd http://a:1,https://b:1":                             "not both",
		"--etcd http://hob:hunter2@a:1":                             "HOB_ETCD_PASSWORD",
		"--etcd http://a:1 --listen :7788":                          "set advertise",
		"--etcd http://a:1 --advertise 0.0.0.0:7788":                "one host and its port",
		"--etcd http://a:1 --advertise n1:0":                        "one host and its port",
		"--advertise n1:7788":                                       "no effect without etcd",
		"--etcd http://a:1 --etcd-user hob":                         "HOB_ETCD_PASSWORD",
		"--etcd https://a:1 --etcd-cert config.go":                  "both etcd-cert and etcd-key",
		"--etcd http://a:1 --etcd-ca-cert config.go":                "with https",
		"--etcd https://a:1 --etcd-ca-cert config.go":               "no PEM certificate",
		"--node-name a/b":                                           "use a letter or digit",
	} {
		flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
		AddConfigFlags(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		config, err := LoadConfig(flags)
		got := fmt.Sprint(config.Fleet.Etcd.URLs)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestALoneHostKeepsItsNameAndNodesOfOneMachineDiffer(t *testing.T) {
	machine, _ := os.Hostname()
	var config FleetConfig
	if got := nodeName(config, "host-0123456789"); got != machine {
		t.Errorf("a lone host is called %q", got)
	}
	config.Etcd.URLs = []string{"http://etcd:2379"}
	if got := nodeName(config, "host-0123456789"); got != machine+"-012345" {
		t.Errorf("a node is called %q", got)
	}
}
