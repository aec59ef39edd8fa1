// Package vmtest is a VMM whose machines are goroutines, for tests that need more boots and faults than real ones can
// give in the time. Its agent speaks the real protocol, and its root disk is the real device.
package vmtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/hob/hob/internal/disk/nbd"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/jail"
)

// Agent answers a call to one machine. It returns ErrDefault to have the call simply succeed.
type Agent func(ctx context.Context, m *Machine, r *guest.Request) error

// Streams takes over a call that the Agent left to the default, and can send any frames. It too may return ErrDefault.
type Streams func(ctx context.Context, m *Machine, r *guest.Request, s *guest.Stream) error

// ErrDefault leaves a call to the default agent.
var ErrDefault = errors.New("answer as usual")

// RAMBytes is how much of a machine's memory can hold anything.
const RAMBytes = 8 * 4096

// VMM implements vm.VMM. The zero value is ready.
type VMM struct {
	mu       sync.Mutex
	build    string
	refuse   error
	agent    Agent
	streams  Streams
	hitch    Hitch
	live     []*Machine
	boots    int
	restores int
	noQuotas bool
}

// Name implements vm.VMM.
func (*VMM) Name() string { return "test" }

// Accelerator implements vm.VMM.
func (*VMM) Accelerator() vm.Accelerator { return vm.Emulation }

// Build implements vm.VMM.
func (v *VMM) Build() (build string) {
	v.locked(func() { build = v.build })
	return build
}

// SetBuild is an upgrade, after which earlier snapshots do not load.
func (v *VMM) SetBuild(build string) { v.locked(func() { v.build = build }) }

// Refuse makes every Start fail, until it is called with nil.
func (v *VMM) Refuse(err error) { v.locked(func() { v.refuse = err }) }

// SetAgent replaces the agent of every machine.
func (v *VMM) SetAgent(agent Agent) { v.locked(func() { v.agent = agent }) }

// SetStreams sets the Streams of every machine.
func (v *VMM) SetStreams(streams Streams) { v.locked(func() { v.streams = streams }) }

// Live returns the machines that have not been closed, oldest first.
func (v *VMM) Live() (machines []*Machine) {
	v.locked(func() { machines = slices.Clone(v.live) })
	return machines
}

// Counts returns how many machines were booted, and how many restored.
func (v *VMM) Counts() (boots, restores int) {
	v.locked(func() { boots, restores = v.boots, v.restores })
	return boots, restores
}

func (v *VMM) locked(f func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	f()
}

// Start implements vm.VMM. It panics if the name is in use, because that is two machines on one disk.
func (v *VMM) Start(_ context.Context, spec vm.Spec) (vm.Machine, error) {
	m, err := v.start(spec)
	if err != nil {
		return nil, err
	}
	if err := m.meetHitch(Start); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (v *VMM) start(spec vm.Spec) (*Machine, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.refuse != nil {
		return nil, v.refuse
	}
	if slices.ContainsFunc(v.live, func(m *Machine) bool { return m.Spec.Name == spec.Name }) {
		panic("a second machine named " + spec.Name)
	}
	m := &Machine{Spec: spec, vmm: v, state: fmt.Sprintln(v.build, spec.Shape.CPUs, spec.Shape.MemoryMB), done: make(chan struct{})}
	if spec.From == nil {
		v.boots++
		m.ram = bytes.Repeat([]byte{1}, RAMBytes)
	} else if saved, err := os.ReadFile(spec.From.State); err != nil || string(saved) != m.state {
		return nil, errors.New("the snapshot does not load")
	} else if m.ram, err = readStart(spec.From.Memory); err != nil {
		return nil, err
	} else {
		v.restores++
	}
	for _, spare := range spec.Spares {
		m.spares[spare.Number] = spare.Device
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.host, m.guest = net.Pipe()
	go func() { _ = guest.Serve(m.guest, m.handle) }()
	v.live = append(v.live, m)
	return m, nil
}

// Machine implements vm.Machine.
type Machine struct {
	Spec vm.Spec

	vmm         *VMM
	state       string
	host, guest net.Conn
	ctx         context.Context
	cancel      context.CancelFunc
	calls       sync.WaitGroup
	done        chan struct{}

	// Guarded by vmm.mu.
	paused   bool
	frozen   bool
	flushing chan struct{} // closed when the last BeginFlush has ended
	draining chan struct{} // the same, for one that a pause has met
	ram      []byte
	usage    vm.Usage
	quota    float64
	hostname string
	exit     vm.Exit
	spares   [vm.SpareDisks]nbd.Device
}

func (m *Machine) handle(_ context.Context, r *guest.Request, s *guest.Stream) error {
	var agent Agent
	var streams Streams
	var err error
	m.vmm.locked(func() {
		switch agent, streams = m.vmm.agent, m.vmm.streams; {
		case m.ctx.Err() != nil:
			err = guest.Errorf(guest.CodeStopping, "the machine has stopped")
		case m.paused:
			err = errors.New("a paused machine was called")
		case r.Boot != nil:
			m.hostname = r.Boot.Resume.Identity.Hostname
		case r.Resume != nil && r.Resume.Identity.Hostname != "":
			m.hostname = r.Resume.Identity.Hostname
		}
		if err == nil {
			m.calls.Add(1)
		}
	})
	if err != nil {
		return err
	}
	if err = ErrDefault; agent != nil {
		err = agent(m.ctx, m, r)
	}
	if m.calls.Done(); !errors.Is(err, ErrDefault) {
		return err
	}
	if streams != nil {
		if err := streams(m.ctx, m, r, s); !errors.Is(err, ErrDefault) {
			return err
		}
	}
	if err := s.Send(guest.KindReply, guest.Empty{}); err != nil || r.Exec == nil && r.Spawn == nil {
		return err
	}
	return s.Send(guest.KindExit, guest.Exit{})
}

// Hostname is what the host last told the guest to call itself.
func (m *Machine) Hostname() (name string) {
	m.vmm.locked(func() { name = m.hostname })
	return name
}

// Paused reports whether the machine is.
func (m *Machine) Paused() (paused bool) {
	m.vmm.locked(func() { paused = m.paused })
	return paused
}

// Stop ends the machine from within.
func (m *Machine) Stop(exit vm.Exit) {
	m.vmm.locked(func() {
		if m.ctx.Err() == nil {
			m.exit = exit
			m.cancel()
			close(m.done)
			_ = m.guest.Close()
		}
	})
}

// Close implements vm.Machine.
func (m *Machine) Close() error {
	m.Stop(vm.Exit{})
	m.calls.Wait()
	m.vmm.locked(func() { m.vmm.live = slices.DeleteFunc(m.vmm.live, func(other *Machine) bool { return other == m }) })
	return nil
}

// Pause implements vm.Machine.
func (m *Machine) Pause(ctx context.Context) error {
	if err := m.meetHitch(Pause); err != nil {
		return err
	}
	m.vmm.locked(func() { m.draining = m.flushing })
	if err := m.awaitDisk(ctx); err != nil {
		return err
	}
	return m.setPaused(true)
}

// Resume implements vm.Machine.
func (m *Machine) Resume(ctx context.Context) error {
	if err := m.awaitDisk(ctx); err != nil {
		return err
	}
	return m.setPaused(false)
}

func (m *Machine) setPaused(paused bool) error {
	m.vmm.locked(func() { m.paused = paused })
	return m.ctx.Err()
}

// Attach implements vm.Machine.
func (m *Machine) Attach(_ context.Context, spare int, device nbd.Device) (err error) {
	m.vmm.locked(func() {
		if m.spares[spare] != nil {
			err = fmt.Errorf("spare disk %d is not free", spare)
		} else {
			m.spares[spare] = device
		}
	})
	return err
}

// Detach implements vm.Machine.
func (m *Machine) Detach(_ context.Context, spare int) error {
	m.vmm.locked(func() { m.spares[spare] = nil })
	return nil
}

// Spare returns what is attached to a spare disk, or nil.
func (m *Machine) Spare(spare int) (device nbd.Device) {
	m.vmm.locked(func() { device = m.spares[spare] })
	return device
}

// Exit implements vm.Machine.
func (m *Machine) Exit() (exit vm.Exit) {
	m.vmm.locked(func() { exit = m.exit })
	return exit
}

// Agent implements vm.Machine.
func (m *Machine) Agent() io.ReadWriteCloser { return m.host }

// Network implements vm.Machine.
func (*Machine) Network() jail.Network { return jail.Network{} }

// Done implements vm.Machine.
func (m *Machine) Done() <-chan struct{} { return m.done }

// Console implements vm.Machine.
func (*Machine) Console() string { return "" }
