#!/usr/bin/env bash
# Runs the long form of every harness, three at a time. It needs PostgreSQL. docs/testing.md has the figures.
set -euo pipefail
cd "$(dirname "$0")"
logs=$(mktemp -d)
echo "Logs are in $logs"
go test -c -tags postgres -o "$logs/tests" .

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
fuzz() { run "$2" go test -run='^$' -fuzz="^$2\$" -fuzztime=5m -fuzzminimizetime=10x -parallel=1 "$(dirname "$1")"; }
# lane runs every other fuzz target of the repository.
lane() {
	git grep -oE '^func Fuzz\w+' -- '../*_test.go' | sed 's/:func / /' | awk "NR % 2 == $1" | while read -r file target; do
		fuzz "./$file" "$target" </dev/null
	done
}

{
	long TestChaos -kills=200
	long TestCrashSimulation -cuts=100000
	long TestDisk -fault-stride=1 -flips=600
	long TestLinearizability -histories=1000
	long TestOffsetsOverLongRuns -long-runs=200
} &
lane 0 &
lane 1
wait
[[ ! -e $logs/failed ]]
