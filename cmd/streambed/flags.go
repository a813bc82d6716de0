package main

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// A countFlag is a count or an offset. Unlike pflag's numbers it is always decimal, so 010 is ten.
type countFlag int64

func addCountFlag(cmd *cobra.Command, name, shorthand string, value int64, usage string) *int64 {
	cmd.Flags().VarP((*countFlag)(&value), name, shorthand, usage)
	return &value
}

func (f *countFlag) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || text[0] == '+' {
		return errors.New("give a whole number, 0 or more, in digits alone")
	}
	*f = countFlag(n)
	return nil
}

func (f *countFlag) String() string { return strconv.FormatInt(int64(*f), 10) }
func (f *countFlag) Type() string   { return "number" }

// oneArgument says what the argument is, where cobra would only count.
func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return errors.New("give one argument: " + what)
		}
		return nil
	}
}

// A sizeFlag is a number of bytes. Zero stands for a default, so it cannot be given.
type sizeFlag int64

func (f *sizeFlag) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes == 0 || bytes > math.MaxInt64/4 {
		return errors.New("give a size above 0, such as 512MiB")
	}
	*f = sizeFlag(bytes)
	return nil
}

func (f *sizeFlag) String() string {
	if *f == 0 {
		return "0"
	}
	return strings.ReplaceAll(size(int64(*f)), " ", "")
}

func (f *sizeFlag) Type() string { return "size" }
