package main

func Example() {
	main()
	// Output:
	// moon: Searching. Much is known of the moon.
	// tides: Searching. Much is known of the tides.
	// weather: Searching. [failed]
	// lead: 2 of 3 subjects are covered.
}
