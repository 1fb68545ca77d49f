"""The demo's rule-based agents and their manifest. The platform knows nothing of them."""

PEOPLE = {
    "buyer@acme.example": "Buyer at Acme",
    "seller@northwind.example": "Seller at Northwind",
    "finance@acme.example": "Finance",
    "director@acme.example": "Director",
}
