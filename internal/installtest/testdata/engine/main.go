// A user's program that wants the store alone.
package main

import _ "github.com/streambed/streambed/engine"

func main() {}
