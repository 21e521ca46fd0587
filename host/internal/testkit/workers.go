package testkit

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Workers lists the live workers that a process has started for a plugin, or for any if that is "". It needs Linux.
func Workers(parent int, plugin string) (ids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil || id == parent {
			continue
		}
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id))
		name, isWorker := strings.CutPrefix(string(command), "toolgate\x00worker\x00")
		if !isWorker || plugin != "" && name != plugin+"\x00" {
			continue
		}
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", id)); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			ids = append(ids, id)
		}
	}
	return ids
}
