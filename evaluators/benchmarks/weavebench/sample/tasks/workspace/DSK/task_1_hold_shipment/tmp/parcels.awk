BEGIN {
    split("north coast hills", routes)
    split("50 36 43", usual_kg)
    print "parcel,shipment,route,kg"
    for (parcel = 0; parcel < 480; parcel++) {
        shipment = 101 + parcel * 17 % 40
        route = shipment % 3 + 1
        state = (state * 75 + 74) % 65537
        kg = usual_kg[route] - 6 + state % 13 + (shipment == 133) * 6
        print "P-" (1000 + parcel) ",SH-" shipment "," routes[route] "," kg
    }
}
