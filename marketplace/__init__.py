"""How the outside reaches Drive-Thru. Private: the public Python surface is `drivethru.sdk`."""
