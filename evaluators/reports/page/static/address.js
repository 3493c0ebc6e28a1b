// The reader's choices are kept in the address, after the #, so that a view can be shared and Back undoes a choice.

const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressWith(changes) {
  const kept = Object.entries({ ...chosen(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(kept)}`.replaceAll("%2C", ",");
}

// `quietly` adds no entry to the browser's history. It is for small changes, such as one more typed letter.
function go(changes, quietly = false) {
  history[quietly ? "replaceState" : "pushState"](null, "", addressWith(changes));
  return draw();
}
