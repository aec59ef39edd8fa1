package vmtest

// Freeze implements vm.Machine. The pretend guest goes on answering.
func (m *Machine) Freeze(frozen bool) { m.vmm.locked(func() { m.frozen = frozen }) }

// Frozen reports whether the machine is.
func (m *Machine) Frozen() (frozen bool) {
	m.vmm.locked(func() { frozen = m.frozen })
	return frozen
}
