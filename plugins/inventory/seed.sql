-- Sample stock, for SQLite or PostgreSQL. "toolgate init" makes inventory.db from it.

create table items (
  tenant     text not null,
  sku        text not null,
  name       text not null,
  category   text not null,
  quantity   integer not null,
  unit_price numeric(10, 2) not null,
  primary key (tenant, sku)
);

insert into items (tenant, sku, name, category, quantity, unit_price) values
  ('acme',   'EL-100', 'Laptop, 14 inch',     'Electronics', 12,  1149.00),
  ('acme',   'EL-110', 'Monitor, 27 inch',    'Electronics', 30,  279.50),
  ('acme',   'EL-120', 'Wireless keyboard',   'Electronics', 45,  49.99),
  ('acme',   'EL-130', 'USB-C dock',          'Electronics', 0,   129.00),
  ('acme',   'FU-200', 'Standing desk',       'Furniture',   8,   540.00),
  ('acme',   'FU-210', 'Office chair',        'Furniture',   22,  215.00),
  ('acme',   'FU-220', 'Monitor arm',         'Furniture',   17,  64.90),
  ('acme',   'ST-300', '100% recycled paper', 'Stationery',  400, 5.25),
  ('acme',   'ST-310', 'Whiteboard marker',   'Stationery',  150, 1.80),
  ('globex', 'EL-100', 'Barcode scanner',     'Electronics', 6,   189.00),
  ('globex', 'SA-400', 'Hard hat',            'Safety',      60,  14.75);
