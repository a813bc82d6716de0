// Package installtest checks that a module outside this one can get, build and use it.
package installtest
