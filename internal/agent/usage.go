package agent

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

func usage() (u guest.Usage) {
	// Of a CPU's first eight times, the fourth and fifth are idle. The rest are counted twice.
	times := readCounters("/proc/stat")["cpu"]
	for i, ticks := range times[:min(8, len(times))] {
		if u.CPUTotal += ticks; i != 3 && i != 4 {
			u.CPUBusy += ticks
		}
	}
	memory := readCounters("/proc/meminfo")
	bytesOf := func(name string) uint64 {
		if kilobytes := memory[name+":"]; len(kilobytes) > 0 {
			return kilobytes[0] << 10
		}
		return 0
	}
	u.MemoryTotal, u.MemoryCache = bytesOf("MemTotal"), bytesOf("Cached")
	u.MemoryUsed = u.MemoryTotal - min(u.MemoryTotal, bytesOf("MemAvailable"))
	var root unix.Statfs_t
	if unix.Statfs("/", &root) == nil {
		u.DiskTotal, u.DiskUsed = root.Blocks*uint64(root.Bsize), (root.Blocks-root.Bfree)*uint64(root.Bsize)
	}
	return u
}

// readCounters returns the numbers that follow the first word of each line.
func readCounters(path string) map[string][]uint64 {
	text, _ := os.ReadFile(path)
	counters := map[string][]uint64{}
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, " ")
		for field := range strings.FieldsSeq(rest) {
			if n, err := strconv.ParseUint(field, 10, 64); err == nil {
				counters[name] = append(counters[name], n)
			}
		}
	}
	return counters
}
