BEGIN {
    print "minute,pump,kpa"
    for (minute = 0; minute < 1440; minute++) {
        state = (state * 75 + 74) % 65537
        swell = minute % 180 < 90 ? minute % 180 : 180 - minute % 180
        print minute ",A," 260 + swell + state % 23
        print minute ",B," 410 - swell + state % 41
    }
}
