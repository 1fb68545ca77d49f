from drivethru.models.buying import AcceptedTerms, Account, Binding, Preference
from drivethru.models.listings import (
    Access,
    Customer,
    CustomerInvitation,
    Listing,
    ListingState,
    Mode,
    Report,
    Standing,
    Tag,
    Visibility,
)
from drivethru.models.search import Passage, Searchable
from drivethru.models.upstreams import Capability, FormerUpstream, SourceFile, Upstream
