package fuzz

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const crashLedgerFile = "ledger.json"

// crashSave writes a disk and what was expected of it to a new directory, and says
// how to check it again. A seed would not do: it fixes neither the scheduler nor which blocks a cut keeps.
func crashSave(disk vfs.FS, ledger *crashLedger) string {
	dir, err := os.MkdirTemp("", "streambed-crash-")
	if err == nil {
		_, err = vfs.Clone(disk, vfs.Default, "data", filepath.Join(dir, "data"))
	}
	text, jsonErr := json.Marshal(ledger)
	if err = errors.Join(err, jsonErr); err == nil {
		err = os.WriteFile(filepath.Join(dir, crashLedgerFile), text, 0o600)
	}
	if err != nil {
		return fmt.Sprint("the disk could not be saved: ", err)
	}
	return "check the same disk again with: go test ./fuzz -run TestCrashSimulation -crash-image " + dir
}

// crashLoadImage reads into memory what crashSave wrote, which stays as it is.
func crashLoadImage(dir string) (vfs.FS, *crashLedger, error) {
	disk, ledger := vfs.NewMem(), newCrashLedger()
	text, err := os.ReadFile(filepath.Join(dir, crashLedgerFile))
	if err == nil {
		_, err = vfs.Clone(vfs.Default, disk, filepath.Join(dir, "data"), "data")
	}
	if err == nil {
		err = json.Unmarshal(text, ledger)
	}
	return disk, ledger, err
}
