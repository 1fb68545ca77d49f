from drivethru.models.buying import Account, Binding, Preference
from drivethru.models.listings import (
    Access,
    Customer,
    CustomerInvitation,
    Listing,
    Mode,
    SearchTerm,
    Standing,
    Visibility,
)
from drivethru.models.upstreams import Capability, FormerUpstream, SourceFile, Upstream
