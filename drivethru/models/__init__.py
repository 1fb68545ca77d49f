from drivethru.models.buying import AcceptedTerms, Account, Binding, Preference, UntoldBuyers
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
from drivethru.models.upstreams import Capability, CapabilityVersion, FormerUpstream, SourceFile, Upstream
