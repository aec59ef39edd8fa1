package server

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/hob/hob/internal/cluster"
)

const maxEtcdURLs = 16

// FleetConfig holds the settings in fleetSettings.
type FleetConfig struct {
	Etcd      cluster.Etcd // with no URLs on a lone host
	Advertise string
	Region    string
	NodeName  string
}

// IsOn reports whether the server is to join a fleet.
func (c FleetConfig) IsOn() bool { return len(c.Etcd.URLs) > 0 }

var labelPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

var fleetSettings = []setting{{
	name: "etcd", usage: "join the fleet that shares this store, through the etcd at `URL,…`", repeats: true,
	apply: (*Config).addEtcd,
}, {
	name: "advertise", usage: "`HOST:PORT` at which other nodes reach this one (default: that of --listen, if it names one address)",
	apply: func(c *Config, v string) error { c.Fleet.Advertise = v; return checkAdvertised(v) },
}, {
	name: "region", usage: "`name` of this node's region, for placing sprites",
	apply: func(c *Config, v string) error { c.Fleet.Region = v; return checkLabel(v) },
}, {
	name: "node-name", usage: "`name` that this server goes by (default: the machine's, and in a fleet the start of its id after that)",
	apply: func(c *Config, v string) error { c.Fleet.NodeName = v; return checkLabel(v) },
}, {
	name: "etcd-ca-cert", usage: "PEM `file` to trust for etcd (default: the host's authorities)", isPath: true,
	apply: func(c *Config, v string) error { c.Fleet.Etcd.CACert = v; return checkFile(v) },
}, {
	name: "etcd-cert", usage: "PEM `file` of the client certificate to show etcd", isPath: true,
	apply: func(c *Config, v string) error { c.Fleet.Etcd.Cert = v; return checkFile(v) },
}, {
	name: "etcd-key", usage: "PEM `file` of that certificate's private key", isPath: true,
	apply: func(c *Config, v string) error { c.Fleet.Etcd.Key = v; return checkFile(v) },
}, {
	name: "etcd-user", usage: "`name` of the etcd user, whose password is in HOB_ETCD_PASSWORD",
	apply: func(c *Config, v string) error { c.Fleet.Etcd.User = v; return nil },
}}

func (c *Config) addEtcd(list string) error {
	etcd := &c.Fleet.Etcd
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		u, err := url.Parse(item)
		switch {
		case err == nil && u.User != nil:
			return errors.New("give the user in --etcd-user and the password in HOB_ETCD_PASSWORD, not in the URL")
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || checkAdvertised(u.Host) != nil || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "":
			return errors.New("give URLs with a scheme and a port, such as https://etcd-1:2379,https://etcd-2:2379")
		case len(etcd.URLs) > 0 && !strings.HasPrefix(etcd.URLs[0], u.Scheme+":"):
			return errors.New("give either http or https URLs, not both")
		case len(etcd.URLs) == maxEtcdURLs:
			return fmt.Errorf("give at most %d URLs", maxEtcdURLs)
		}
		etcd.URLs = append(etcd.URLs, u.Scheme+"://"+u.Host)
	}
	return nil
}

func checkLabel(value string) error {
	if !labelPattern.MatchString(value) {
		return errors.New("use a letter or digit, then up to 62 of those, '.', '_' and '-'")
	}
	return nil
}

// namesOneHost is false for a host that stands for every address.
func namesOneHost(host string) bool { return host != "" && !net.ParseIP(host).IsUnspecified() }

func checkAdvertised(value string) error {
	host, port, _ := net.SplitHostPort(value)
	if number, _ := strconv.Atoi(port); checkListen(value) != nil || !namesOneHost(host) || number == 0 {
		return errors.New("give one host and its port, such as 10.0.0.5:7788")
	}
	return nil
}

// checkFleet finds settings that are each good, but not together.
func (c *Config) checkFleet() error {
	e := &c.Fleet.Etcd
	if !c.Fleet.IsOn() {
		if c.Fleet.Advertise+e.CACert+e.Cert+e.Key+e.User != "" {
			return errors.New("advertise and the etcd- settings have no effect without etcd: set that, or unset them")
		}
		return nil
	}
	e.Password = strings.TrimRight(os.Getenv("HOB_ETCD_PASSWORD"), "\r\n")
	listenHost, _, _ := net.SplitHostPort(c.Listen)
	switch {
	case c.Fleet.Advertise == "" && !namesOneHost(listenHost):
		return errors.New("listen names every address, so set advertise to the HOST:PORT at which other nodes reach this one")
	case (e.Cert == "") != (e.Key == ""):
		return errors.New("set both etcd-cert and etcd-key, or neither")
	case (e.User == "") != (e.Password == ""):
		return errors.New("set both etcd-user and the variable HOB_ETCD_PASSWORD, or neither")
	case e.CACert+e.Cert != "" && !strings.HasPrefix(e.URLs[0], "https:"):
		return errors.New("etcd-ca-cert and etcd-cert are for TLS, so give etcd's URLs with https")
	}
	_, err := e.TLS()
	return err
}
