// Package outage lets a package that does not import Temporal tell its outages from other failures.
package outage

import "errors"

// Err is wrapped around the last error of a call to Temporal that was retried until the provider gave up.
var Err = errors.New("streambed: Temporal is not answering")
