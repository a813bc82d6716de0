// Package anonymous has the form of the id of a producer that was given none. A store
// tells such a producer by its id alone, since the id is all that a segment holds.
package anonymous

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
)

// Prefix starts every such id. The time follows it, so that ids sort by age, and then random text.
const Prefix = "anon-"

const timeDigits, randomLetters = 11, 16

// NewID returns the id of a producer that is made at a time, in Unix milliseconds.
func NewID(made int64) string { return Before(made) + rand.Text()[:randomLetters] }

// Before returns text that sorts after the ids made before a time, and before the others.
func Before(made int64) string { return fmt.Sprintf("%s%0*x", Prefix, timeDigits, max(made, 0)) }

// Made returns the time in an id, and false if [NewID] did not make it.
func Made(id string) (int64, bool) {
	rest, ok := strings.CutPrefix(id, Prefix)
	if !ok || len(rest) != timeDigits+randomLetters {
		return 0, false
	}
	made, err := strconv.ParseUint(rest[:timeDigits], 16, 63)
	return int64(made), err == nil
}
