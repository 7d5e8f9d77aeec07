defaults:
  freshness: 6s

topics:
  case-events:
    owner: case-platform
    purpose: The lifecycle of support cases
    key:
      field: caseId
      required: true
      orderingScope: per-case
    ordering:
      guaranteedWithinKey: true
      sequenceField: version
      gapPolicy: park-key-and-alert
    consumers:
      search-indexer: { groupId: search-indexer, owner: search }
      notifications: { groupId: notifications, owner: messaging }

  page-views:
    owner: web
    purpose: Page views, keyed by tenant
    consumers:
      usage-analytics: { groupId: usage-analytics, owner: analytics }

  shipments:
    owner: logistics
    purpose: Parcel scans, keyed by parcel
    key:
      required: true
    consumers:
      warehouse-sync: { groupId: warehouse-sync }

  payments:
    owner: checkout
    purpose: Card payments, keyed by account
    consumers:
      fraud-scoring: { groupId: fraud-scoring, owner: risk }
      ledger-writer: { groupId: ledger-writer }
      billing-export: { groupId: billing-export, owner: finance }

  price-updates:
    owner: catalog
    purpose: Price changes, with a periodic bulk import
    partitions:
      count: 8
    consumers:
      price-cache: { groupId: price-cache }

  orders:
    owner: checkout
    purpose: The first topic of the order pipeline
    consumers:
      order-validator: { freshness: 10m, outputTopics: [orders-validated] }

  orders-validated:
    owner: checkout
    consumers:
      order-pricer: { owner: catalog, outputTopics: [orders-priced] }

  orders-priced:
    owner: catalog
    consumers:
      order-dashboard: { owner: analytics, endToEndFreshness: 10s }
