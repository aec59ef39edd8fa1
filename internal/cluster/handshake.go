package cluster

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Greeting opens a link, before TLS. Its first byte starts no HTTP, TLS or SSH, so the link can share their port.
const Greeting = "\x89hob-link\n"

const (
	handshakeLimit = 4 * time.Second
	maxHello       = 1 << 20
)

// call connects to a node, and checks that it is the one meant.
func (f *Fleet) call(ctx context.Context, id, address string) (net.Conn, record, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	plain, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, record{}, err
	}
	config := f.link.tls.Clone()
	config.ServerName = tlsName(id)
	secure := tls.Client(plain, config)
	var other record
	if _, err = io.WriteString(plain, Greeting); err == nil {
		other, err = f.exchangeHellos(ctx, secure)
	}
	if _, isAnother := errors.AsType[*tls.CertificateVerificationError](err); isAnother {
		err = errors.New("what answers there is another node, or has another store")
	}
	if err != nil {
		_ = plain.Close()
		return nil, record{}, err
	}
	return secure, other, nil
}

// meet only asks a node who it is.
func (f *Fleet) meet(ctx context.Context, id, address string) (record, error) {
	conn, other, err := f.call(ctx, id, address)
	if err == nil {
		_ = conn.Close()
	}
	return other, err
}

func (f *Fleet) answer(plain net.Conn) (net.Conn, record, error) {
	ctx, cancel := context.WithTimeout(f.ctx, handshakeLimit)
	defer cancel()
	_ = plain.SetReadDeadline(time.Now().Add(handshakeLimit))
	var greeting [len(Greeting)]byte
	if _, err := io.ReadFull(plain, greeting[:]); err != nil || string(greeting[:]) != Greeting {
		return nil, record{}, errors.New("no greeting")
	}
	_ = plain.SetReadDeadline(time.Time{})
	secure := tls.Server(plain, f.link.tls)
	other, err := f.exchangeHellos(ctx, secure)
	return secure, other, err
}

// exchangeHellos has each side send its record, once TLS has shown that both have the store's keys. So two nodes know each
// other without etcd, and the older can name the newer.
func (f *Fleet) exchangeHellos(ctx context.Context, conn *tls.Conn) (other record, err error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })
	defer func() {
		if !stop() {
			err = fmt.Errorf("no answer: %w", ctx.Err())
		}
	}()
	if err := conn.HandshakeContext(ctx); err != nil {
		return record{}, err
	}
	own, _ := json.Marshal(f.stamped())
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(own))), own...)); err != nil {
		return record{}, err
	}
	if other, err = readHello(conn); err != nil {
		return record{}, err
	}
	if conn.ConnectionState().PeerCertificates[0].VerifyHostname(tlsName(other.ID)) != nil {
		return record{}, fmt.Errorf("node %q has another node's certificate", other.Name)
	}
	return other, other.refusal()
}

func readHello(r io.Reader) (record, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return record{}, err
	}
	if size > maxHello {
		return record{}, fmt.Errorf("its hello has %d bytes, over the limit of %d", size, maxHello)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return record{}, err
	}
	return decodeRecord(data)
}
