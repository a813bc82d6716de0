#!/usr/bin/env bash
# Runs the long form of every harness, three at a time. docs/testing.md has the figures.
set -euo pipefail
cd "$(dirname "$0")"
logs=$(mktemp -d)
echo "Logs are in $logs"
go test -c -o "$logs/tests" .

run() {
	local name=$1
	shift
	if "$@" >"$logs/$name.log" 2>&1; then
		echo "ok   $name"
		grep -E '^\s+\w+_test.go:|^--- PASS' "$logs/$name.log" || grep '^fuzz: elapsed' "$logs/$name.log" | tail -n 1
	else
		echo "FAIL $name: see $logs/$name.log"
		touch "$logs/failed"
	fi
}
long() { run "$1" "$logs/tests" -test.v -test.timeout=2h -test.run="^$1" "${@:2}"; }
# Unbounded, minimising each interesting input would take most of the time.
fuzz() { run "$1" go test -run='^$' -fuzz="^$1\$" -fuzztime=5m -fuzzminimizetime=10x -parallel=1 .; }

{
	long TestChaos -kills=200
	long TestCrashSimulation -cuts=100000
	long TestDisk -fault-stride=1 -flips=600
	long TestLinearizability -histories=1000
	long TestOffsetsOverLongRuns -long-runs=200
} &
for target in FuzzOffsets FuzzStored FuzzSegment; do fuzz $target; done &
for target in FuzzText FuzzWakes FuzzExports; do fuzz $target; done
wait
[[ ! -e $logs/failed ]]
