// All that the reader has chosen is kept in the address, after the #. So it can be shared, and Back undoes it.

const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressWith(changes) {
  const kept = Object.entries({ ...chosen(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(kept)}`.replaceAll("%2C", ",");
}

// `quietly` is for changes that are too small to be a step of Back, such as one more typed letter.
function go(changes, quietly = false) {
  history[quietly ? "replaceState" : "pushState"](null, "", addressWith(changes));
  return draw();
}
